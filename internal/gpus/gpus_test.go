package gpus

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/topology"
)

func TestCloseness(t *testing.T) {
	at := func(pci string, numa int, way string) topology.GPU {
		return topology.GPU{PCI: pci, NUMA: numa, Bridges: strings.Fields(way)}
	}
	found := []topology.GPU{
		at("a", 0, "host root up down1"),
		at("b", 0, "host root up down2"),
		at("c", 0, "host root up down3 up2 down"),
		at("d", 0, "host root2"),
		at("e", 0, "host2 root3"),
		at("f", 1, "host root4"),
		at("g", -1, ""),
		at("h", 1, "host3 root5"),
		at("i", 1, "host3 root6"),
	}
	all := merge(found, map[string]Reading{
		"a": {Peers: map[string]int{"h": 1, "a processor": 3}, Switched: 12},
		"h": {Peers: map[string]int{"a": 1}},
		"i": {Switched: 6},
	})
	if diff := cmp.Diff([]int{0, 4, 3, 2, 1, 0, 0, 10, 60}, Closeness(all, 0)); diff != "" {
		t.Error(diff)
	}
	for i := range all {
		for j, rank := range Closeness(all, i) {
			if back := Closeness(all, j)[i]; back != rank {
				t.Errorf("GPU %d ranks %d as %d, and is ranked %d", i, j, rank, back)
			}
		}
	}
}

func TestShortModel(t *testing.T) {
	for want, names := range map[string][]string{
		"a100":       {"NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe", "GA100 [A100 SXM4 40GB]"},
		"h100":       {"NVIDIA H100 80GB HBM3", "GH100 [H100 SXM5 80GB]"},
		"p100":       {"Tesla P100-PCIE-16GB", "GP100GL [Tesla P100 PCIe 16GB]"},
		"l40s":       {"NVIDIA L40S"},
		"rtx3080ti":  {"NVIDIA GeForce RTX 3080 Ti", "GA102 [GeForce RTX 3080 Ti]"},
		"rtxa6000":   {"NVIDIA RTX A6000"},
		"rtx6000ada": {"NVIDIA RTX 6000 Ada Generation"},
		"titanv":     {"NVIDIA TITAN V"},
		"mi250x":     {"Aldebaran/MI200 [Instinct MI250X/MI250]", "AMD Instinct MI250X OAM"},
		"max1550":    {"Intel(R) Data Center GPU Max 1550"},
	} {
		for _, name := range names {
			if got := shortModel(name); got != want {
				t.Errorf("%q is %q, want %q", name, got, want)
			}
		}
	}
}

func TestLabels(t *testing.T) {
	nvidia := func(model, fault string) topology.GPU {
		return topology.GPU{Vendor: "NVIDIA", Model: model, Fault: fault}
	}
	for name, c := range map[string]struct {
		gpus []topology.GPU
		want map[string]string
	}{
		"none":          {nil, map[string]string{}},
		"one unserved":  {[]topology.GPU{nvidia("Tesla T4", ""), nvidia("10de:1eb8", "unserved")}, map[string]string{"model": "t4", "gpu-vendor": "nvidia"}},
		"two models":    {[]topology.GPU{nvidia("Tesla T4", ""), nvidia("NVIDIA L4", "lost")}, map[string]string{"gpu-vendor": "nvidia"}},
		"without names": {[]topology.GPU{nvidia("10de:15f8", "")}, map[string]string{"model": "10de-15f8", "gpu-vendor": "nvidia"}},
		"two vendors":   {[]topology.GPU{nvidia("Tesla T4", ""), {Vendor: "AMD", Model: "MI300X"}}, map[string]string{}},
	} {
		if diff := cmp.Diff(c.want, Labels(Of(c.gpus))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

// FuzzLabels checks that no name can keep a node out of its pool.
func FuzzLabels(f *testing.F) {
	for _, name := range []string{"", "[", ":", "ü [/]", strings.Repeat("x", 300), strings.Repeat("x:", 300)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if err := api.Labels(Labels(Of([]topology.GPU{{Vendor: name, Model: name}}))).Validate(); err != nil {
			t.Fatal(err)
		}
	})
}
