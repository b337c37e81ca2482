// Package consensus makes one pool of a set of hosts. It replicates an application's state machine with Raft, and owns
// what that takes: the pool port, certificates, join tokens, the list of members and the choice of voters. It knows
// nothing about jobs.
//
// A host calls [Open], after [Join] if it is to enter an existing pool. It then runs two loops: one around
// [Node.Connect], which yields a [Link] to whichever node leads, and one around [Node.Lead], which yields a
// [Leadership] whenever this node does. All of the application's traffic runs over the streams of those links.
//
// A full member may be chosen to vote, and so to hold the log and the CA's key: it is trusted with the whole pool.
// A worker only ever holds a link. Certificates last a year, and renew themselves.
//
// [Restore] and [Recover] make one node the only voter of an existing pool, in a new epoch. The other full members then
// stop with [ErrNewEpoch], and follow once they are opened again.
package consensus
