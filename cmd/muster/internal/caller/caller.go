// Package caller hands a job what the process that starts it has: its variables, its umask, its input and its terminal.
package caller

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/muster/muster/internal/limit"
)

// Umask is in the form of [api.Job.Umask].
func Umask() string {
	mask := syscall.Umask(0o077) // the only way to read it is to set it
	syscall.Umask(mask)
	return fmt.Sprintf("%04o", mask)
}

// AddVariables adds to env those that it lacks and that are wanted. It tells of each that no job can have.
func AddVariables(env map[string]string, wanted func(name string) bool, noticef func(format string, args ...any)) {
	for _, variable := range os.Environ() {
		name, value, ok := strings.Cut(variable, "=")
		switch _, set := env[name]; {
		case set || !ok || name == "" || !wanted(name):
		case !utf8.ValidString(variable):
			noticef("the variable %s is not passed on: it is not UTF-8", name)
		case len(variable) > limit.Argument:
			noticef("the variable %s is not passed on: it is longer than %d bytes", name, limit.Argument)
		default:
			env[name] = value
		}
	}
}

// NamesUser reports whether a variable is one that the node sets, and that would be wrong for another user's job.
func NamesUser(name string) bool { return name == "HOME" || name == "USER" || name == "LOGNAME" }
