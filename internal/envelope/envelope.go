// Package envelope holds the wrappings in which the Go client and the agent pass plain values under /v1. Users of the client never see them.
package envelope

// RequestIDHeader names a request that changes the pool. When one is sent
// again with the same id within ten minutes, it gets the first answer and has no second effect.
const RequestIDHeader = "Idempotency-Key"

// RequestIDStem is the length of the start that ids may share, to have their answers stored side by side. The client's is the time.
const RequestIDStem = 10

// Submitted is the answer to a submission.
type Submitted struct {
	ID uint64 `json:"id"`
}

// Scale sets the number of a service's replicas.
type Scale struct {
	Replicas *int `json:"replicas"`
}

// Rank sets the deletion cost of a replica.
type Rank struct {
	DeletionCost *int `json:"deletionCost"`
}

// WorkflowDeletion names the workflows that go together with one that is deleted.
type WorkflowDeletion struct {
	With []string `json:"with,omitempty"`
}
