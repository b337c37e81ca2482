package api

import (
	"errors"
	"fmt"
)

// Error is a refusal or failure that the pool reported.
type Error struct {
	Code    ErrorCode `json:"code"`
	Message string    `json:"message"`
	// Object is which of several applied objects is at fault, from 1.
	Object int `json:"object,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// ErrorCode is the kind of an [Error].
type ErrorCode string

// The kinds of error.
const (
	Invalid     ErrorCode = "invalid"     // the request is wrong in itself
	Forbidden   ErrorCode = "forbidden"   // the caller may not do this
	NotFound    ErrorCode = "not-found"   // what it names does not exist
	Conflict    ErrorCode = "conflict"    // it cannot be done as things stand
	TooLarge    ErrorCode = "too-large"   // it is past a limit
	Unavailable ErrorCode = "unavailable" // no leader, or the node that holds the answer, can be reached now
	Internal    ErrorCode = "internal"    // the agent failed
)

// Errorf makes an error of this kind.
func (c ErrorCode) Errorf(format string, args ...any) error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// CodeOf is the kind of an error that the pool reported, and empty for any other.
func CodeOf(err error) ErrorCode {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}
