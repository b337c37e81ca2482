package wire

// Checkup is what a node finds of its host. Times are Unix nanoseconds by its own clock.
type Checkup struct {
	// Began and Ended are when it looked.
	Began int64 `cbor:"1,keyasint"`
	Ended int64 `cbor:"2,keyasint"`
	// Confinement is nil on a node that runs no tasks.
	Confinement *Confinement `cbor:"3,keyasint,omitempty"`
	Disks       []Disk       `cbor:"4,keyasint,omitempty"`
	// Certificate is nil while the node belongs to no pool.
	Certificate *Certificate `cbor:"5,keyasint,omitempty"`
	// GPUFaults has one for each GPU, which is empty if that is well.
	GPUFaults []string `cbor:"6,keyasint,omitempty"`
	// Stuck is the first few of StuckCount.
	Stuck      []Stuck `cbor:"7,keyasint,omitempty"`
	StuckCount int     `cbor:"8,keyasint,omitempty"`
	// HTTP is where its HTTP port is bound, if it has one. HTTPChosen says that its settings name the place.
	HTTP       string `cbor:"9,keyasint,omitempty"`
	HTTPChosen bool   `cbor:"10,keyasint,omitempty"`
	// Voters is filled in only by a node that has no leader, and so is never sent.
	Voters []Voter `cbor:"-"`
}

// Confinement is how far a node can hold tasks to their bookings, and measure them.
type Confinement struct {
	// Off says that its settings ask for none.
	Off bool `cbor:"1,keyasint,omitempty"`
	// OnlyUser is set where the agent is not root.
	OnlyUser   string   `cbor:"2,keyasint,omitempty"`
	Unenforced []string `cbor:"3,keyasint,omitempty"`
	Why        string   `cbor:"4,keyasint,omitempty"`
	// Broken is why the cgroups that it had at its start can no longer be used.
	Broken string `cbor:"5,keyasint,omitempty"`
	// NoBTF says that the kernel shows none. NoEBPF is why eBPF is not used, and Probing that this is not known yet.
	NoBTF   bool   `cbor:"6,keyasint,omitempty"`
	NoEBPF  string `cbor:"7,keyasint,omitempty"`
	Probing bool   `cbor:"8,keyasint,omitempty"`
	// ReadOnly says that the cgroups are mounted so, as in most containers.
	ReadOnly bool `cbor:"9,keyasint,omitempty"`
}

// Disk is the file system of the data directory, or that of the scratch folders.
type Disk struct {
	Path    string `cbor:"1,keyasint"`
	Scratch bool   `cbor:"2,keyasint,omitempty"`
	// Fault is why the agent cannot write there.
	Fault string `cbor:"3,keyasint,omitempty"`
	Bytes Supply `cbor:"4,keyasint"`
	// Inodes has no total where the file system makes them as needed.
	Inodes Supply `cbor:"5,keyasint"`
}

// Supply is how much is left of something.
type Supply struct {
	Free  uint64 `cbor:"1,keyasint"`
	Total uint64 `cbor:"2,keyasint"`
}

// Certificate is the life of a node's certificate, in Unix seconds: the authority's ends past the range of nanoseconds.
type Certificate struct {
	Issued int64 `cbor:"1,keyasint"`
	// Due is when the node begins to renew it.
	Due              int64 `cbor:"2,keyasint"`
	Expires          int64 `cbor:"3,keyasint"`
	AuthorityExpires int64 `cbor:"4,keyasint"`
}

// Voter is how a call of one went.
type Voter struct {
	Name, Addr string
	// Fault is why it has not answered. Untimely says that the caller's clock is outside the life of its certificate.
	Fault    string
	Untimely bool
	// Behind counts the committed entries that it lacks.
	Behind uint64
}
