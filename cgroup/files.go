package cgroup

import (
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/cgroupfs"
)

func exists(dir, file string) bool {
	return dir != "" && unix.Access(filepath.Join(dir, file), unix.F_OK) == nil
}

// writeIfPresent writes a file that some kernels lack.
func writeIfPresent(dir, file, value string) error {
	if err := cgroups.WriteFile(dir, file, value); !cgroupfs.Gone(err) {
		return err
	}
	return nil
}
