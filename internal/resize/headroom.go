package resize

type swing struct{}

type caution struct{}

var cpuCaution, memCaution caution

// headroom is the thousandths to add to the use.
func (t *track) headroom(p Policy, _ int64, _ caution) int64 {
	if t.Peak = 0; p.Headroom == Adaptive {
		return 100
	}
	return int64(max(p.Headroom, 0))
}
