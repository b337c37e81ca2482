package topology

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

const (
	cpuDir  = "sys/devices/system/cpu"
	nodeDir = "sys/devices/system/node"
	pciDir  = "sys/bus/pci/devices"
	// nvidiaDir has a folder for each GPU that NVIDIA's driver serves, named by its address.
	nvidiaDir = "proc/driver/nvidia/gpus"
)

// copyAdvice goes with files that are empty: those of /proc and /sys misreport
// their size, which fools some archivers.
const copyAdvice = "if this is a copy, make it with cp rather than tar"

// text returns a small file's content, or "" if it cannot be read: which files
// exist depends on the kernel, the architecture and the firmware.
func text(dir, file string) string {
	data, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.Trim(string(data), " \t\n\x00")
}

// number returns the integer in a file, decimal or 0x hex, or -1.
func number(dir, file string) int {
	n, err := strconv.ParseInt(text(dir, file), 0, 0)
	if err != nil {
		return -1
	}
	return int(n)
}

// field returns the value of a "key: value" line, with single spaces, or "".
func field(content, key string) string {
	for line := range strings.Lines(content) {
		if k, v, _ := strings.Cut(line, ":"); strings.TrimSpace(k) == key {
			return squeeze(v)
		}
	}
	return ""
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), " ") }

// numbered lists in order the N of every entry of dir that is called prefixN.
func numbered(dir, prefix string) []int {
	entries, _ := os.ReadDir(dir)
	var ids []int
	for _, e := range entries {
		if rest, ok := strings.CutPrefix(e.Name(), prefix); ok {
			if id, err := strconv.Atoi(rest); err == nil && id >= 0 {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)
	return ids
}

// readSet reads a set that the kernel gives as a list ("0-3,8"), as a mask
// ("00000000,0000010f") or as both. It is empty if neither file is there.
func readSet(dir, listFile, maskFile string) (cpuset.CPUSet, error) {
	if list := text(dir, listFile); list != "" {
		set, ok := parseList(list)
		if !ok {
			return set, fmt.Errorf(`%s holds %q, not a list like "0-3,8"`, filepath.Join(dir, listFile), list)
		}
		return set, nil
	}
	if maskFile == "" {
		return cpuset.New(), nil
	}
	mask := text(dir, maskFile)
	bits, ok := new(big.Int).SetString("0"+strings.ReplaceAll(mask, ",", ""), 16)
	if !ok {
		return cpuset.New(), fmt.Errorf("%s holds %q, not a hexadecimal mask", filepath.Join(dir, maskFile), mask)
	}
	var ids []int
	for id := range bits.BitLen() {
		if bits.Bit(id) == 1 {
			ids = append(ids, id)
		}
	}
	return cpuset.New(ids...), nil
}

func parseList(list string) (cpuset.CPUSet, bool) {
	// Parse spells ranges out, so a damaged number could exhaust memory.
	for id := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '-' }) {
		if _, err := strconv.ParseUint(id, 10, 16); err != nil {
			return cpuset.New(), false
		}
	}
	set, err := cpuset.Parse(list)
	return set, err == nil
}

// online lists the prefixN entries of dir that neither dir's "online" list nor
// their own "online" file rules out.
func online(dir, prefix string) ([]int, error) {
	listed, err := readSet(dir, "online", "")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(numbered(dir, prefix), func(id int) bool {
		if !listed.IsEmpty() {
			return !listed.Contains(id)
		}
		return text(dir, prefix+strconv.Itoa(id)+"/online") == "0"
	}), nil
}

// A numbering gives each new key the next number, from 0.
type numbering[K comparable] map[K]int

func (n numbering[K]) of(key K) int {
	if _, ok := n[key]; !ok {
		n[key] = len(n)
	}
	return n[key]
}
