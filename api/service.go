package api

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/limit"
)

// Service keeps replicas of a job's program running. Applying a change of the job's fields replaces them a few at a time.
type Service struct {
	// Job is what each replica is. It has neither ID nor Status. RetryDelay is the first back-off: 1s if nil.
	Job
	// Replicas is 1 if nil.
	Replicas *int `json:"replicas,omitempty"`
	// MinReady is how long a new replica must stay up before one that it replaces is stopped: 5s if nil.
	MinReady *Duration `json:"minReady,omitempty"`
	// DeletionCost is that with which each replica begins.
	DeletionCost int `json:"deletionCost,omitempty"`
	// BurstLast ranks burst nodes below all others, whatever a balancer says.
	BurstLast bool `json:"burstLast,omitempty"`

	Status *ServiceStatus `json:"status,omitempty"`
}

func (*Service) kind() string { return KindService }

// ServiceState sums up a service's replicas.
type ServiceState string

// The states of a service.
const (
	ServiceRunning  ServiceState = "running"  // as many run as are wanted
	ServicePending  ServiceState = "pending"  // some wait, for room or after a failure
	ServiceUpdating ServiceState = "updating" // some are of an earlier revision
	ServiceHalted   ServiceState = "halted"   // the update has stopped, because new replicas fail
)

// ServiceStatus is what the pool says of a service.
type ServiceStatus struct {
	State   ServiceState `json:"state"`
	Reason  Reason       `json:"reason,omitempty"`
	Message string       `json:"message,omitempty"`
	// Revision rises with each change of the job's fields. Job is the id under which its replicas run.
	Revision int   `json:"revision"`
	Job      JobID `json:"job"`
	// Running counts the replicas that run, Ready those that have for minReady, and Updated those of this revision.
	Running int `json:"running"`
	Ready   int `json:"ready"`
	Updated int `json:"updated"`
	Pending int `json:"pending"`
	// Balancer is the one that rules it, if any does.
	Balancer string `json:"balancer,omitempty"`
	// Resources is what each replica books.
	Resources Amounts `json:"resources"`
}

// ServiceWhy explains the state of a service.
type ServiceWhy struct {
	Service string       `json:"service"`
	State   ServiceState `json:"state"`
	// Why has neither State nor Choice. Its Job is that of the latest revision.
	Why
}

// ValidateServiceName accepts a name that commands cannot take for a job's id, and that leaves the dot to a replica's index.
func ValidateServiceName(name string) error {
	if len(name) > maxName || !serviceName().MatchString(name) || strings.EqualFold(name, "last") {
		return fmt.Errorf("service name %s must start with a letter, go on with up to %d letters, digits, _ and -, and not be \"last\"", quote(name), maxName)
	}
	return nil
}

var serviceName = lazyRegexp(`^[A-Za-z][A-Za-z0-9_-]*$`)

// Validate checks what can be checked without a pool.
func (s *Service) Validate() error {
	switch {
	case s.ID != 0:
		return errors.New("a service is known by its name, and has no id")
	case s.MinReady != nil && *s.MinReady < 0, s.RetryDelay != nil && *s.RetryDelay <= 0:
		return errors.New("minReady must not be negative, and retryDelay must be above 0")
	case s.MinReady != nil && s.Time > 0 && *s.MinReady >= s.Time:
		return fmt.Errorf("minReady is %s, and time starts a replica again after %s, so none could ever be ready", s.MinReady, s.Time)
	case s.DeletionCost < -limit.DeletionCost || s.DeletionCost > limit.DeletionCost:
		return fmt.Errorf("deletionCost is %d; it must be from %d to %d", s.DeletionCost, -limit.DeletionCost, limit.DeletionCost)
	case s.BurstLast && !s.Burst:
		return errors.New("burstLast ranks burst nodes, so the service needs burst: true")
	case s.HasIndexes() || s.MinTasks != 0 || s.RunAll || s.Launch != "":
		return errors.New("a service has replicas, and is neither an array nor a gang")
	case s.Retries != 0 || len(s.RetryOn) > 0 || s.OOMGrowth != 0 || s.OnEvict == EvictFail:
		return errors.New("a replica starts again whenever it ends, so retries, retryOn, oomGrowth and onEvict: fail do not apply to a service")
	case len(s.After) > 0 || !s.Begin.IsZero() || s.Hold || s.Notify != nil:
		return errors.New("a service starts when it is applied and never ends, so after, begin, hold and notify do not apply to it; replicas: 0 keeps it from running")
	}
	job := s.Job
	job.Kind, job.RetryDelay = KindJob, nil
	return cmp.Or(checkKind(s.Kind, KindService), ValidateServiceName(s.Name), limit.CheckReplicas(*cmp.Or(s.Replicas, new(1))), job.Validate())
}

// ServiceReplica is what a task has as the replica of a service.
type ServiceReplica struct {
	Service  string `json:"service"`
	Revision int    `json:"revision"`
	// Ready is set once it has been up for minReady.
	Ready bool `json:"ready"`
	// Failures counts the attempts in a row that have ended within a minute.
	Failures int `json:"failures"`
	// DeletionCost ranks it: the lowest is removed first.
	DeletionCost int `json:"deletionCost"`
	// Balancer is the one that rules its service now, and Tier that one's score of its node.
	Balancer string `json:"balancer,omitempty"`
	Tier     int    `json:"tier"`
}
