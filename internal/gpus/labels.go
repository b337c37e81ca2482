package gpus

import (
	"slices"
	"strings"
)

// The labels that a node gets from its GPUs.
const (
	modelLabel  = "model"
	vendorLabel = "gpu-vendor"

	longestLabel = 63
)

// Labels names the model and the vendor, each only if the GPUs agree on it.
func Labels(gpus []GPU) map[string]string {
	var models, ids, vendors []string
	for _, gpu := range gpus {
		switch maker, product, unnamed := strings.Cut(gpu.Model, ":"); {
		case !unnamed:
			models = append(models, shortModel(gpu.Model))
		case gpu.Fault == "" && product != "unknown": // the driver cannot name one that it does not serve
			ids = append(ids, strings.Join(words(maker+" "+product), "-"))
		}
		if name := words(gpu.Vendor); len(name) > 0 {
			vendors = append(vendors, name[0])
		}
	}
	labels := map[string]string{}
	for key, values := range map[string][]string{modelLabel: append(models, ids...), vendorLabel: vendors} {
		if values = slices.Compact(values); len(values) == 1 && values[0] != "" && len(values[0]) <= longestLabel {
			labels[key] = values[0]
		}
	}
	return labels
}

var (
	brands   = []string{"nvidia", "tesla", "geforce", "quadro", "grid", "amd", "radeon", "instinct", "intel", "r", "tm", "arc", "data", "center", "gpu"}
	variants = []string{"ti", "super", "ada", "xt", "xtx", "gre"}
)

// shortModel makes a100 of both the driver's "NVIDIA A100-SXM4-80GB" and the "GA100 [A100 SXM4 80GB]" of pci.ids.
func shortModel(name string) string {
	if _, product, bracketed := strings.Cut(name, "["); bracketed {
		name = product
	}
	name, _, _ = strings.Cut(name, "/") // pci.ids lists the products that share an id
	parts := slices.DeleteFunc(words(name), func(word string) bool { return slices.Contains(brands, word) })
	// The model's number ends it. What follows is the form and the memory, unless it makes another model.
	if end := 1 + slices.IndexFunc(parts, func(word string) bool { return strings.ContainsAny(word, "0123456789") }); end > 0 {
		for end < len(parts) && slices.Contains(variants, parts[end]) {
			end++
		}
		parts = parts[:end]
	}
	return strings.Join(parts, "")
}

func words(s string) []string {
	return strings.FieldsFunc(strings.ToLower(s), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}
