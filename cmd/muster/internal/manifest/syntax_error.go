package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// syntaxError gives the parser's error a position. The parser names no line for
// the first one, for an unknown alias and for a control character.
func syntaxError(file, text string, err error) error {
	at, message := Position{file, 1}, strings.TrimPrefix(err.Error(), "yaml: ")
	lineAt := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		var number string
		number, message, _ = strings.Cut(rest, ": ")
		at.Line, _ = strconv.Atoi(number)
	}
	switch anchor, unknown := strings.CutPrefix(message, "unknown anchor '"); {
	case unknown:
		anchor, _, _ = strings.Cut(anchor, "'")
		at.Line = lineAt(strings.Index(text, "*"+anchor))
	case strings.HasPrefix(message, "control characters"):
		at.Line = lineAt(strings.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }))
	case strings.HasPrefix(message, "exceeded max depth"):
		return tooDeep(at)
	case opensAsJSON(text): // the YAML parser names the line on which the list or the mapping began
		if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok && !strings.Contains(e.Error(), "top-level") {
			at.Line, message = lineAt(int(e.Offset)-1), e.Error()
		}
	}
	return at.Errorf("this is not valid YAML or JSON: %s%s", message, likelyCause(text, at.Line))
}

// opensAsJSON reports whether a text is one document that starts with a quoted key in braces.
func opensAsJSON(text string) bool {
	rest, braced := strings.CutPrefix(strings.TrimSpace(text), "{")
	return braced && strings.HasPrefix(strings.TrimSpace(rest), `"`) && !strings.Contains(text, "\n---")
}

// likelyCause looks around the line of a syntax error for what pasting leaves
// behind, since the parser may notice a line early or late.
func likelyCause(text string, at int) string {
	number := 0
	for line := range strings.Lines(text) {
		var cause string
		switch number++; {
		case number < at-1 || number > at+1:
		case strings.HasPrefix(line, "```"):
			cause = "is a Markdown fence: remove it"
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			cause = "is no comment here: write # for //"
		case strings.Contains(line, "\u00a0"):
			cause = "has a no-break space: type a plain one"
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t") && !strings.HasPrefix(strings.TrimSpace(text), "{"):
			cause = "is indented with a tab: YAML needs spaces"
		case strings.Contains(line, " @") || strings.Contains(line, "[@") || strings.Contains(line, ",@"):
			cause = "has a word that starts with @: put it in quotes"
		case strings.Contains(line, "cron: *"):
			cause = "has a cron line that starts with *: put it in quotes"
		}
		if cause != "" {
			return fmt.Sprintf("; line %d %s", number, cause)
		}
	}
	return ""
}
