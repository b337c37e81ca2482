package state

import (
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// sharedEnv is an environment that is stored once for all the jobs that have it.
type sharedEnv struct {
	Entries []string `cbor:"1,keyasint"`
	Jobs    int      `cbor:"2,keyasint"`
}

// Env is a job's environment as KEY=VALUE entries, with no key twice.
func (s *State) Env(spec *Spec) []string {
	shared, _ := s.envs.Get(spec.Program.Env)
	own := spec.Program.OwnEnv
	if len(own) == 0 {
		return shared.Entries
	}
	overridden := func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(own, func(o string) bool { return strings.HasPrefix(o, key+"=") })
	}
	return append(slices.DeleteFunc(slices.Clone(shared.Entries), overridden), own...)
}

// NewEnv is what a command must carry of a spec's environment: nothing, if the state has it already.
func (s *State) NewEnv(spec *Spec, entries []string) []string {
	if _, known := s.envs.Get(spec.Program.Env); known {
		return nil
	}
	return entries
}

func (s *State) holdEnv(digest string, entries []string) error {
	if digest == "" {
		return nil
	}
	env, known := s.envs.Get(digest)
	if !known {
		if env.Entries = entries; len(entries) == 0 {
			return api.Internal.Errorf("environment %s is neither stored nor given", digest)
		}
	}
	env.Jobs++
	s.envs.Set(digest, env)
	return nil
}

func (s *State) dropEnv(digest string) {
	env, _ := s.envs.Get(digest)
	if env.Jobs--; env.Jobs > 0 {
		s.envs.Set(digest, env)
	} else {
		s.envs.Delete(digest)
	}
}
