package wire

// Checkup is what a node finds of its host.
type Checkup struct{}
