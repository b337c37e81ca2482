package ebpf

import "errors"

type program struct{}

type tracedGroup struct{ cgroup uint64 }

func load() (*program, error) { return nil, errors.New("this build has no eBPF program") }

func (*program) watch(uint64, ID) error                          { return errors.ErrUnsupported }
func (*program) unwatch(uint64)                                  {}
func (*program) read(map[ID]*tracedGroup, map[ID]Counters) error { return errors.ErrUnsupported }
func (*program) close() error                                    { return nil }
