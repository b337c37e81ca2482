package wire

// MaxTrace is the most points in an attempt's trace.
const MaxTrace = 128

// Point is an attempt's use and booking over some samples in a row.
// CPUs are in thousandths, and are means; memory is the highest.
type Point struct {
	Start      int64 `cbor:"1,keyasint"`
	End        int64 `cbor:"2,keyasint"`
	CPUs       int64 `cbor:"3,keyasint,omitempty"`
	Demand     int64 `cbor:"4,keyasint,omitempty"`
	Mem        int64 `cbor:"5,keyasint,omitempty"`
	BookedCPUs int64 `cbor:"6,keyasint,omitempty"`
	BookedMem  int64 `cbor:"7,keyasint,omitempty"`
}
