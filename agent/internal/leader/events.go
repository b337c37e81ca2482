package leader

import "github.com/muster/muster/internal/state"

type trail struct{ adjustments []string }

func (l *Leader) noteOn(c state.Command) func() {
	if resized, is := c.(*state.Resize); is {
		l.round.adjustments = append(l.round.adjustments, l.adjustment(resized))
	}
	return func() {}
}

func (l *Leader) recordEvents() error { return nil }

func (l *Leader) logEvents() {
	for _, line := range l.round.adjustments {
		l.log.Info(line)
	}
}
