package topology

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/jaypipes/pcidb"
)

// pciNames looks devices up in pci.ids. The file takes tens of milliseconds to
// parse, so that is left until a GPU has been found.
type pciNames func() *pcidb.PCIDB

// newPCINames uses the machine's own pci.ids, so that a copy is described the
// same way on every host. Without one, no device has a name.
func newPCINames(root string) pciNames {
	return sync.OnceValue(func() *pcidb.PCIDB {
		for _, file := range []string{"hwdata/pci.ids", "misc/pci.ids", "pci.ids", "hwdata/pci.ids.gz", "misc/pci.ids.gz"} {
			if db := parsePCINames(filepath.Join(root, "usr/share", file)); db != nil {
				return db
			}
		}
		return &pcidb.PCIDB{}
	})
}

func parsePCINames(path string) *pcidb.PCIDB {
	if _, err := os.Stat(path); err != nil {
		return nil
	}
	defer func() { _ = recover() }() // The parser panics on a line that is cut short.
	// Left unset, the environment could turn downloading on.
	db, _ := pcidb.New(&pcidb.WithOption{Path: &path, EnableNetworkFetch: new(false)})
	return db
}

func (db pciNames) vendor(d device) string {
	switch d.vendor {
	case nvidia:
		return "NVIDIA"
	case amd:
		return "AMD"
	case intel:
		return "Intel"
	}
	if v := db().Vendors[hexID(d.vendor)]; v != nil {
		return v.Name
	}
	return hexID(d.vendor)
}

func (db pciNames) product(d device) string {
	if p := db().Products[hexID(d.vendor)+hexID(d.product)]; p != nil {
		return p.Name
	}
	return ""
}

func hexID(id int) string {
	if id < 0 {
		return "unknown"
	}
	return fmt.Sprintf("%04x", id)
}
