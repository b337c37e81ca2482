package agent

import (
	"os"

	"github.com/muster/muster/internal/gpus"
	"github.com/muster/muster/internal/gpus/probe"
	"github.com/muster/muster/internal/imagefetch"
	"github.com/muster/muster/internal/keeper"
)

// ServeAsChild does the work for which a node has started this process, and exits: to keep tasks,
// to ask NVIDIA's driver, or to read an image. In any other process it returns at once.
func ServeAsChild() {
	if len(os.Args) < 2 {
		return
	}
	switch os.Args[1] {
	case keeper.Command:
		os.Exit(keeper.Main(os.Args[2:]))
	case gpus.Command:
		os.Exit(probe.Main(os.Args[2:]))
	case imagefetch.Command:
		os.Exit(imagefetch.Main())
	}
}
