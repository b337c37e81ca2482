package consensus

// CountVoters counts the voters, and those of them that have lately answered Raft, this node included. It calls nobody.
func (l *Leadership) CountVoters() (all, healthy int) {
	for _, c := range l.candidates() {
		if c.role != roleVoter {
			continue
		}
		if all++; c.ready {
			healthy++
		}
	}
	return all, healthy
}
