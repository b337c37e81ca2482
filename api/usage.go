package api

// UsageRow is what the tasks of one user, one queue, or one user in one queue have taken over a period.
type UsageRow struct {
	User   string `json:"user,omitempty"`
	Queue  string `json:"queue,omitempty"`
	Booked Hours  `json:"booked"`
	// Measured is the part of Booked for which nodes have reported a use: that of attempts which have ended in cgroups.
	Measured Hours `json:"measured"`
	// Used has CPU time, and each attempt's peak memory over its whole run. The use of GPUs is not measured.
	Used Hours `json:"used"`
}

// Hours is amounts of resources, times the hours for which they were held.
type Hours struct {
	CPUs float64 `json:"cpuHours"`
	// Mem is in gibibyte-hours.
	Mem  float64  `json:"memGiBHours"`
	GPUs *float64 `json:"gpuHours,omitempty"`
}
