package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/api"
	"github.com/muster/muster/cmd/muster/internal/manifest"
)

// parser reads the value of a flag.
type parser[T any] func(string) (T, error)

// into is the setter of a flag that stores one value.
func into[T any](dst *T, parse parser[T]) func(string) error {
	return func(s string) (err error) {
		*dst, err = parse(s)
		return err
	}
}

// intoPointer is the setter of a flag whose absence differs from its zero value.
func intoPointer[T any](dst **T, parse parser[T]) func(string) error {
	return func(s string) error {
		*dst = new(T)
		return into(*dst, parse)(s)
	}
}

// intoList is the setter of a flag that may be repeated, or list values with commas between.
func intoList[T any](dst *[]T, parse parser[T]) func(string) error {
	return func(s string) error {
		for text := range strings.SplitSeq(s, ",") {
			item, err := parse(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			*dst = append(*dst, item)
		}
		return nil
	}
}

// intoLabels is the setter of a flag that takes KEY=VALUE, repeated or with commas between.
func intoLabels(dst *api.Labels) func(string) error {
	return func(s string) error {
		if *dst == nil {
			*dst = api.Labels{}
		}
		for pair := range strings.SplitSeq(s, ",") {
			key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
			if !ok {
				return fmt.Errorf("%q is not a label: write KEY=VALUE", pair)
			}
			(*dst)[key] = value
		}
		return dst.Validate()
	}
}

// intoCounted is the setter of a flag that takes NAME=N, repeated or with commas between.
func intoCounted(dst *api.Counted) func(string) error {
	return func(s string) error {
		if *dst == nil {
			*dst = api.Counted{}
		}
		for pair := range strings.SplitSeq(s, ",") {
			name, digits, _ := strings.Cut(pair, "=")
			n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
			if err != nil {
				return fmt.Errorf("%q is not a counted resource: write NAME=N, with a whole number", pair)
			}
			(*dst)[strings.TrimSpace(name)] = n
		}
		return dst.Validate()
	}
}

// intoEach is the setter of a flag that may be repeated, and whose values have commas of their own.
func intoEach[T any](dst *[]T, parse parser[T]) func(string) error {
	return func(s string) error {
		item, err := parse(s)
		*dst = append(*dst, item)
		return err
	}
}

// positive refuses the zero that the pool would take for "the default".
func positive[T ~int | ~int64](parse parser[T]) parser[T] {
	return func(s string) (T, error) {
		n, err := parse(s)
		if err == nil && n <= 0 {
			err = errors.New("it must be more than 0")
		}
		return n, err
	}
}

// orNone lets "none" stand for zero, which is no limit.
func orNone[T any](parse parser[T]) parser[T] {
	return func(s string) (zero T, _ error) {
		if strings.EqualFold(s, "none") {
			return zero, nil
		}
		return parse(s)
	}
}

// oneOf reads one of some words, in any letter case.
func oneOf[T ~string](choices ...T) parser[T] {
	return func(s string) (T, error) {
		if word := T(strings.ToLower(s)); slices.Contains(choices, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not one of %s", s, strings.Join(texts(choices), ", "))
	}
}

// choiceFlag adds a flag that takes one of some words, which the shell can complete.
func choiceFlag[T ~string](cmd *cobra.Command, dst *T, name, shorthand, usage string, choices ...T) {
	words := texts(choices)
	cmd.Flags().FuncP(name, shorthand, usage+": "+strings.Join(words, ", "), into(dst, oneOf(choices...)))
	// It fails only for a flag that is missing or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func texts[T ~string](words []T) []string {
	out := make([]string, len(words))
	for i, word := range words {
		out[i] = string(word)
	}
	return out
}

// parseInt reads decimal digits, where pflag would take 010 for eight.
func parseInt(s string) (int, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 32)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errors.New("it is out of range")
	case err != nil:
		return 0, errors.New("it must be a whole number")
	}
	return int(n), nil
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("it must be true or false")
}

// parseWord refuses the empty value of an unset shell variable, which would widen a selection.
func parseWord(s string) (string, error) {
	if strings.TrimSpace(s) == "" {
		return "", errors.New("it must not be empty")
	}
	return s, nil
}

// wordFlag adds a flag whose default an unset shell variable must not bring back.
func wordFlag(flags *pflag.FlagSet, dst *string, name, usage string) {
	flags.Func(name, usage, into(dst, parseWord))
}

// parseFilter reads a selector that narrows a selection, and so is not empty.
func parseFilter(s string) (api.Selector, error) {
	if _, err := parseWord(s); err != nil {
		return api.Selector{}, err
	}
	return api.ParseSelector(s)
}

// parseBegin reads a time as a manifest has it, or one from now: "now", "+1h", "now+1h".
func parseBegin(s string) (time.Time, error) {
	rest, now := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "now")
	if now && rest == "" {
		// Rounded down, so that the job need not wait for a leader whose clock is a little behind.
		return time.Now().Truncate(time.Second), nil
	}
	if delay, ok := strings.CutPrefix(strings.TrimSpace(rest), "+"); ok {
		d, err := api.ParseDuration(delay)
		return time.Now().Add(time.Duration(d)).Truncate(time.Millisecond), err
	}
	return manifest.ParseTime(s, time.Local)
}

// firstGiven is the name of the first of some flags that is on the command line, or "".
func firstGiven(flags *pflag.FlagSet, names ...string) string {
	if i := slices.IndexFunc(names, flags.Changed); i >= 0 {
		return names[i]
	}
	return ""
}
