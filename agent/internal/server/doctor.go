package server

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/agent/internal/doctor"
	"github.com/muster/muster/agent/internal/leader"
	"github.com/muster/muster/api"
)

// examineHost waits for a leader only if one may come: it is most needed when none will.
func (s *Server) examineHost(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	const patience = 4 * time.Second
	waiting, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	checkup := s.agent.Checkup(c.ctx)
	if checkup.Certificate == nil || doctor.MayElect(checkup.Voters) {
		if _, _, err := s.awaitUplink(waiting); err == nil || checkup.Certificate == nil {
			checkup = s.agent.Checkup(c.ctx)
		}
	}
	agent := s.agent.Describe()
	return reply(c, doctor.Local(doctor.Host{Name: agent.Node, Checkup: checkup, Answered: time.Now()}, agent))
}

// An examination of the pool asks every node, and anybody may call for one. So a leader makes one at a time, for all who ask meanwhile.
type examination struct {
	done     chan struct{}
	findings []api.Diagnosis
	err      error
}

// examinations holds the *examination of each *leader.Leader that has one in hand, or fresh.
var examinations sync.Map

// Findings are kept in proportion to their cost: ten seconds for 10,000 nodes, and long enough that the doctor has
// at most a tenth of the leader's loop. Those on a small pool are not kept.
const freshPerNode, loopShare, leastFresh = time.Millisecond, 10, 500 * time.Millisecond

func examinePool(c *call) error {
	if err := c.query.finish(); err != nil {
		return err
	}
	shared, begun := examinations.LoadOrStore(c.leader, &examination{done: make(chan struct{})})
	e := shared.(*examination)
	if !begun {
		go e.run(c.leader) // it outlasts this caller, for the others
	}
	select {
	case <-e.done:
	case <-c.ctx.Done():
		return leader.ErrOver
	}
	if e.err != nil {
		return e.err
	}
	return reply(c, e.findings)
}

func (e *examination) run(l *leader.Leader) {
	defer close(e.done)
	facts, inLoop, err := gatherFacts(l)
	if e.err = err; err == nil {
		e.findings = doctor.Examine(facts)
	}
	if fresh := time.Duration(len(facts.Members))*freshPerNode + inLoop*loopShare; fresh < leastFresh {
		examinations.Delete(l)
	} else {
		time.AfterFunc(fresh, func() { examinations.Delete(l) })
	}
}
