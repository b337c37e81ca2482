package slurm

import (
	"os"
	"strings"

	"github.com/muster/muster/cmd/muster/internal/manifest"
	"github.com/muster/muster/internal/limit"
)

const directivePrefix = "#SBATCH"

// A directive is the words of one line of a script's header.
type directive struct {
	line  int
	words []string
}

// header yields the comments before a script's first command, with their numbers.
func header(script string) func(yield func(int, string) bool) {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(script) {
			number++
			text := strings.TrimSpace(line)
			if text != "" && (text[0] != '#' || !yield(number, strings.TrimRight(line, " \t\r\n"))) {
				return
			}
		}
	}
}

// HasDirectives reports whether a script has #SBATCH lines that sbatch would read.
func HasDirectives(script string) bool {
	for _, line := range header(script) {
		if strings.HasPrefix(line, directivePrefix) {
			return true
		}
	}
	return false
}

func directivesOf(file, script, prefix string) (directives []directive, err error) {
	for number, line := range header(script) {
		if rest, ok := strings.CutPrefix(line, prefix); ok {
			words, open := splitWords(rest)
			if open != 0 {
				return nil, fatalf("%s: line %d: Unmatched `%c` in [%s]", file, number, open, rest)
			}
			directives = append(directives, directive{number, words})
		}
	}
	return directives, nil
}

// splitWords cuts at blanks outside quotes, and stops at a #. It also returns a quote that was left open.
// A backslash makes the next character plain, unless that is a blank.
func splitWords(line string) (words []string, quote rune) {
	var word strings.Builder
	inWord, escaped := false, false
	end := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord, escaped = false, false
	}
	for _, c := range line {
		switch {
		case quote == 0 && (c == ' ' || c == '\t'):
			end()
			continue
		case escaped:
			word.WriteRune(c)
			escaped = false
		case c == '\\':
			escaped = true
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && c == '#':
			end()
			return words, 0
		default:
			word.WriteRune(c)
		}
		inWord = true
	}
	end()
	return words, quote
}

// readDirectives applies a script's #SBATCH lines, which form one list of arguments.
func (r *request) readDirectives(file, script string) error {
	var args []string
	for _, prefix := range []string{"#SLURM ", directivePrefix} {
		directives, err := directivesOf(file, script, prefix)
		if err != nil {
			return err
		}
		for _, d := range directives {
			if len(d.words) > 0 && (d.words[0] == "hetjob" || d.words[0] == "packjob") {
				return errHeterogeneous()
			} else if prefix != directivePrefix {
				r.warnf("%s: line %d: #SLURM is read as %s", file, d.line, directivePrefix)
			}
			args = append(args, d.words...)
		}
	}
	for number, line := range header(script) {
		if !strings.HasPrefix(line, directivePrefix) && strings.HasPrefix(strings.ToUpper(strings.TrimSpace(line)), directivePrefix+" -") {
			r.warnf("%s: line %d is ignored: %s must start its line, in capitals", file, number, directivePrefix)
		}
	}
	settings, rest, err := readSettings(ofSbatch, args)
	if err != nil {
		return err
	} else if len(rest) > 0 {
		return badValuef("Invalid directive found in batch script: %s", rest[0])
	}
	return r.apply(settings)
}

func readTextFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return manifest.ReadText(path, f, limit.Script)
}
