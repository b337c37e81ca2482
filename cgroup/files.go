package cgroup

import (
	"os"
	"path/filepath"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

func exists(dir, file string) bool {
	return dir != "" && unix.Access(filepath.Join(dir, file), unix.F_OK) == nil
}

// writeIfPresent writes a file that some kernels lack.
func writeIfPresent(dir, file, value string) error {
	if err := cgroups.WriteFile(dir, file, value); !gone(err) {
		return err
	}
	return nil
}

// subtree lists dir and the cgroups nested in it, parents first. Those that
// vanish meanwhile are listed without their children.
func subtree(dir string) []string {
	dirs := []string{dir}
	// Nesting is rare, and the link count tells without reading 40 file names.
	var st unix.Stat_t
	if unix.Stat(dir, &st) != nil || st.Nlink <= 2 {
		return dirs
	}
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			dirs = append(dirs, subtree(filepath.Join(dir, e.Name()))...)
		}
	}
	return dirs
}
