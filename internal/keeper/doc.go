// Package keeper is the small process that is parent of every task on a node,
// and the agent's side of talking to it. It outlives the agent, so the agent can
// be killed or upgraded under running tasks.
//
// The keeper knows processes, not jobs. It starts them, carries their input and
// output, enforces their time limits, and keeps each exit until the agent says
// that the pool has it. It exits when it has neither a process nor an agent.
//
// A [Lane] lets it start a few short processes in turn without a word from the agent.
//
// It follows its agent to another binary by exec, so it keeps its pid and its children.
//
// Its folder holds:
//
//	lock       locked for as long as the keeper lives
//	socket     where it listens
//	log        its complaints
//	records/   a file for each process that runs, or whose exit has not been forgotten
//	exec/      the output of processes started beside a task
package keeper
