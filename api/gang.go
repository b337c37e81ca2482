package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/limit"
)

// Role is some members of a gang that differ from the others. What it leaves out is the job's.
type Role struct {
	Name string `json:"name"`
	// Tasks is 1 if zero.
	Tasks     int       `json:"tasks,omitempty"`
	Command   []string  `json:"command,omitempty"`
	Resources Resources `json:"resources,omitzero"`
	// Args go to the entry point of the image, where the role has no Command.
	Args []string `json:"args,omitempty"`
	// Env and Mounts are added to the job's.
	Env    map[string]string `json:"env,omitempty"`
	Chdir  string            `json:"chdir,omitempty"`
	Image  ImageRef          `json:"image,omitempty"`
	Mounts []Mount           `json:"mounts,omitempty"`
	// Finishes ends the gang, as a success, once every member of this role has succeeded.
	Finishes bool `json:"finishes,omitempty"`
}

// Launch says which members of a gang run the program.
type Launch string

// The ways to launch a gang.
const (
	LaunchEach  Launch = "each"
	LaunchFirst Launch = "first" // the others only hold their room until it ends
)

// IsGang reports whether the job's tasks start together.
func (j *Job) IsGang() bool { return j.Tasks > 0 || j.Nodes > 0 || len(j.Roles) > 0 }

// TaskCount is the number of the job's tasks.
func (j *Job) TaskCount() int {
	members := 0
	for _, r := range j.Roles {
		members += max(r.Tasks, 1)
	}
	return cmp.Or(members, j.Tasks, j.Nodes, j.Array.Len())
}

// HasIndexes reports whether the job is an array or a gang, whose tasks are named by index.
func (j *Job) HasIndexes() bool { return j.IsGang() || !j.Array.IsZero() }

// rolesHavePrograms reports whether the job needs no program of its own.
func (j *Job) rolesHavePrograms() bool {
	lacks := func(r Role) bool { return len(r.Command) == 0 && r.Image == "" }
	if len(j.Roles) > 0 && j.Launch == LaunchFirst {
		return !lacks(j.Roles[0])
	}
	return len(j.Roles) > 0 && !slices.ContainsFunc(j.Roles, lacks)
}

func (j *Job) validateGang() error {
	if err := cmp.Or(j.validateRoles(), checkChoice("launch", j.Launch, LaunchEach, LaunchFirst)); err != nil {
		return err
	}
	switch tasks := j.TaskCount(); {
	case j.Tasks < 0 || j.Nodes < 0 || j.MinTasks < 0:
		return errors.New("tasks, nodes and minTasks must not be negative")
	case !j.IsGang() && (j.MinTasks != 0 || j.Launch != ""):
		return errors.New("minTasks and launch apply to a gang, so the job must have tasks, nodes or roles")
	case j.RunAll && (j.MinTasks == 0 || j.Launch == LaunchFirst):
		return errors.New("runAll is for the tasks beyond minTasks, so the job must have minTasks, and not launch: first")
	case !j.IsGang():
	case !j.Array.IsZero():
		return errors.New("a job is an array of independent tasks or a gang of tasks that start together, not both")
	case tasks > limit.GangTasks:
		return fmt.Errorf("the gang has %d tasks; the limit is %d", tasks, limit.GangTasks)
	case j.Tasks != 0 && j.Tasks != tasks:
		return fmt.Errorf("tasks is %d, but the roles have %d", j.Tasks, tasks)
	case j.Nodes > tasks:
		return fmt.Errorf("%d tasks cannot be spread over %d nodes", tasks, j.Nodes)
	case j.MinTasks > tasks:
		return fmt.Errorf("minTasks is %d, but the gang has only %d tasks", j.MinTasks, tasks)
	}
	return nil
}

func (j *Job) validateRoles() error {
	if len(j.Roles) > limit.Roles {
		return fmt.Errorf("the gang has %d roles; the limit is %d", len(j.Roles), limit.Roles)
	}
	used, _ := checkEnv(j.Env, wordsSize(j.Wrapper)) // validateProgram reports its errors
	for i, r := range j.Roles {
		switch {
		case r.Name == "" || len(r.Name) > maxName || !validValue().MatchString(r.Name):
			return fmt.Errorf("roles: name %s must be letters and digits, with . _ or - between them", quote(r.Name))
		case slices.ContainsFunc(j.Roles[:i], func(o Role) bool { return o.Name == r.Name }):
			return fmt.Errorf("roles: %s is listed twice", r.Name)
		case r.Tasks < 0 || r.Tasks > limit.GangTasks:
			return fmt.Errorf("role %s: tasks is %d; it must be from 1 to %d", r.Name, r.Tasks, limit.GangTasks)
		case len(r.Command)+len(r.Args) > 0 && i > 0 && j.Launch == LaunchFirst:
			return fmt.Errorf("role %s has a command, but with launch: first only the first task runs one", r.Name)
		case r.Finishes && j.Launch == LaunchFirst:
			return fmt.Errorf("role %s finishes the gang, but with launch: first the first task does", r.Name)
		case len(r.Args) > 0 && (len(r.Command) > 0 || cmp.Or(r.Image, j.Image) == ""):
			return fmt.Errorf("role %s: args go with the entry point of an image; put a command's arguments in command", r.Name)
		}
		var err error
		used, err = checkEnv(r.Env, used)
		if err = cmp.Or(err, r.Resources.validate(), checkChdir(r.Chdir), checkCommand("command", r.Command, used), checkArguments("args", r.Args, used)); err != nil {
			return within("role "+r.Name, err)
		}
		used += wordsSize(r.Command) + wordsSize(r.Args)
	}
	return nil
}
