package wire

// A Roster is what the members of a gang that started together on one node are told of the whole.
type Roster struct {
	// Size is the number of members on all nodes.
	Size int `cbor:"1,keyasint"`
	// Master is the host of the first member, at whose Port they meet.
	Master string `cbor:"2,keyasint"`
	Port   int    `cbor:"3,keyasint"`
	// Nodes is their names with commas between, and Hostfile has a line for each. This node is number NodeRank in both.
	Nodes    string `cbor:"4,keyasint"`
	Hostfile string `cbor:"5,keyasint"`
	NodeRank int    `cbor:"6,keyasint,omitempty"`
	// Local is the rising indexes of the members on this node, and GPUs is theirs in that order.
	Local []int `cbor:"7,keyasint"`
	GPUs  []int `cbor:"8,keyasint,omitempty"`
}

// A Role is a run of a gang's members. Its Command, if it has one, replaces the job's command or script.
type Role struct {
	Name    string   `cbor:"1,keyasint"`
	Tasks   int      `cbor:"2,keyasint"`
	Command []string `cbor:"3,keyasint,omitempty"`
}

// RoleOf is the role of a task. It is zero if the job has none.
func (p *Program) RoleOf(index int) Role {
	for _, role := range p.Roles {
		if index -= role.Tasks; index < 0 {
			return role
		}
	}
	return Role{}
}
