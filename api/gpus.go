package api

import "fmt"

// GPUs is a number of GPUs, in thousandths. It is written as [CPUs] is.
type GPUs int64

// GPU is one whole GPU.
const GPU GPUs = 1000

// ParseGPUs reads a number such as "2".
func ParseGPUs(s string) (GPUs, error) {
	n, err := ParseCPUs(s)
	if err != nil {
		return 0, fmt.Errorf("%s is not a number of GPUs: write 1, 8 or 0.5", quote(s))
	}
	return GPUs(n), nil
}

func (g GPUs) String() string { return CPUs(g).String() }

// MarshalText writes the number of GPUs.
func (g GPUs) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// UnmarshalText reads what [ParseGPUs] does.
func (g *GPUs) UnmarshalText(text []byte) (err error) {
	*g, err = ParseGPUs(string(text))
	return err
}

// MarshalJSON writes a JSON number.
func (g GPUs) MarshalJSON() ([]byte, error) { return g.MarshalText() }

// UnmarshalJSON reads a JSON number or string.
func (g *GPUs) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, g) }
