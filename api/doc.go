// Package api holds the objects that users of a muster pool write and read,
// their validation, and a client for the agent's socket.
//
// Objects are JSON on the socket and YAML or JSON in manifests; the json tags
// name the fields of both.
package api
