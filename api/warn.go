package api

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Warn signals each attempt once, some time before its time limit. Without a limit it never does.
type Warn struct {
	Signal SignalNumber `json:"signal"`
	Before Duration     `json:"before"`
	// Execs sends it as [Action.Execs] does, and not to the task's first process.
	Execs bool `json:"execs,omitempty"`
}

func (w *Warn) validate() error {
	if w != nil && (w.Signal < 1 || w.Signal > limit.Signal || w.Before <= 0) {
		return errors.New("warn needs a signal, and how long before the time limit to send it")
	}
	return nil
}

// SignalNumber is a signal of Linux. It is written by name, as in USR1, where it has one.
type SignalNumber int

// signalNames start from 1.
var signalNames = [...]string{
	"HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", "STKFLT",
	"CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
}

// ParseSignal reads a number, or a name in any letter case, with or without SIG.
func ParseSignal(s string) (SignalNumber, error) {
	word := strings.ToUpper(strings.TrimSpace(s))
	n, err := strconv.Atoi(word)
	if err != nil {
		n = slices.Index(signalNames[:], strings.TrimPrefix(word, "SIG")) + 1
	}
	if n < 1 || n > limit.Signal {
		return 0, fmt.Errorf("signal %s must be a name such as USR1, or a number from 1 to %d", quote(s), limit.Signal)
	}
	return SignalNumber(n), nil
}

func (n SignalNumber) String() string {
	if n >= 1 && int(n) <= len(signalNames) {
		return signalNames[n-1]
	}
	return strconv.Itoa(int(n))
}

// MarshalText writes what [SignalNumber.String] does.
func (n SignalNumber) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText reads what [ParseSignal] does.
func (n *SignalNumber) UnmarshalText(text []byte) (err error) {
	*n, err = ParseSignal(string(text))
	return err
}

// UnmarshalJSON reads a JSON number or string.
func (n *SignalNumber) UnmarshalJSON(data []byte) error { return unmarshalScalar(data, n) }
