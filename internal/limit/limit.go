// Package limit holds the fixed limits on what users may ask for. Sizes are in bytes. Those that an admin can change are in the policy.
//
// A limit may rise in a later release, which is why package api does not promise its value. It never falls, since stored jobs are read under it.
package limit

import (
	"fmt"
	"time"
)

// The limits.
const (
	// Request bounds the body of a request, and a manifest file.
	Request = 8 << 20
	// Script bounds a job's script.
	Script = 1 << 20
	// Command bounds a job's command, arguments and environment together,
	// well inside what the kernel lets a program start with.
	Command = 1 << 20
	// Argument is the kernel's bound on one argument or variable.
	Argument = 128<<10 - 1
	// ArrayTasks bounds the number of indexes in an array.
	ArrayTasks = 4_000_000
	// ArrayParts bounds the comma-separated parts of an array.
	ArrayParts = 10_000
	// Index is the largest index of a task.
	Index = 1<<31 - 1
	// After bounds the dependencies of one job.
	After = 10_000
	// Targets bounds the ids and ranges of one selection.
	Targets = 10_000
	// Labels bounds the labels of an object, and the terms of a selector.
	Labels = 64
	// Annotations bounds the keys and values of a job's annotations together.
	Annotations = 32 << 10
	// Mounts bounds the mounts of a job, and of each role.
	Mounts = 64
	// Retries bounds a job's retries.
	Retries = 10_000
	// Priority bounds a job's priority, upward and downward.
	Priority = 1_000_000
	// Objects bounds the objects that are applied together.
	Objects = 10_000
	// GangTasks bounds the members of a gang.
	GangTasks = 10_000
	// Roles bounds the roles of a gang.
	Roles = 64
	// Queues bounds the queues of a pool, and QueueDepth the parts of a queue's name.
	Queues     = 10_000
	QueueDepth = 8
	// Weight bounds a queue's weight.
	Weight = 1_000_000
	// Listed bounds a list of users, of queues or of routes.
	Listed = 1000
	// Counted bounds the counted resources of a task, a node or the pool, and Count the number of each.
	Counted = 64
	Count   = 1 << 50
	// Rules bounds the entries of prefer, spread, near and apart, and a balancer's tiers.
	Rules = 64
	// Replicas bounds the replicas of a service, and Balancers the balancers of a pool.
	Replicas  = 10_000
	Balancers = 1000
	// DeletionCost bounds a replica's deletion cost, upward and downward.
	DeletionCost = 1<<31 - 1
	// Document bounds the text of a document.
	Document = 256 << 10
	// UserDocuments bounds the documents of each user, and UserDocumentText their text together.
	UserDocuments    = 1000
	UserDocumentText = 8 << 20
	// SharedDocuments and SharedDocumentText likewise bound those that all users share.
	SharedDocuments    = 20_000
	SharedDocumentText = 32 << 20
	// Reservations bounds the reservations of a pool, and Slots the slots of one.
	Reservations = 1000
	Slots        = 100_000
	// Workflows bounds the workflows of a pool, Steps the steps of one, and Dependencies its dependsOn.
	Workflows    = 100_000
	Steps        = 1000
	Dependencies = 100
	// Instances bounds the instances of a workflow that wait at once, and those that one command changes.
	Instances = 10_000
	// Selected bounds the upstream instances that one dependency selects for one instance.
	Selected = 50_000
	// SelectedInAll bounds those that all of its dependencies select.
	SelectedInAll = 500_000
	// InstanceParts bounds the steps and upstream instances of one answer's instances together.
	InstanceParts = 1_000_000
	// Signal is the highest signal.
	Signal = 64
	// DashboardTTL is the longest that a link to the web page may last.
	DashboardTTL = 7 * 24 * time.Hour
	// Silence is how long a node may be silent before it is unreachable, and gets no more work.
	Silence = 10 * time.Second
)

// CheckReplicas accepts a number of replicas.
func CheckReplicas(n int) error {
	if n < 0 || n > Replicas {
		return fmt.Errorf("replicas is %d; it must be from 0 to %d", n, Replicas)
	}
	return nil
}
