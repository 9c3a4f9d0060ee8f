package config

import (
	"slices"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/threshold"
)

// Summary is what may be shown of a configuration: it has no secret. A group's rules and windows
// are named GROUP/NAME.
type Summary struct {
	Interfaces  []string    `json:"interfaces"`
	Networks    []string    `json:"networks"`
	Groups      []string    `json:"groups"`
	Receivers   []string    `json:"receivers"`
	Thresholds  []string    `json:"thresholds"`
	Maintenance []string    `json:"maintenance"`
	Sensitivity Sensitivity `json:"sensitivity"`
	API         string      `json:"api"`
	DataDir     string      `json:"data_dir"`
	// Mode is that of the hosts in no group, and GroupModes has the groups with another, as "GROUP: MODE".
	Mode       defend.Mode `json:"mode"`
	GroupModes []string    `json:"group_modes"`
	Enforcers  []string    `json:"enforcers"`
	// Warnings are about what is valid, but may not be meant.
	Warnings []string `json:"warnings"`
}

// Summary returns the summary, in which no list is nil.
func (c *Config) Summary() Summary {
	s := Summary{
		Interfaces: append([]string{}, c.Interfaces...), Networks: []string{}, Groups: []string{},
		Receivers: []string{}, Thresholds: []string{}, Maintenance: []string{},
		Sensitivity: c.Detection.Sensitivity, API: "http://" + c.API.Listen, DataDir: c.DataDir,
		Mode: c.Defence.Mode, GroupModes: []string{}, Enforcers: c.Defence.Enforcers(), Warnings: []string{},
	}
	if c.API.TLSCert != "" {
		s.API = "https://" + c.API.Listen
	}
	for _, p := range c.Networks {
		s.Networks = append(s.Networks, p.String())
	}
	for _, r := range c.Receivers {
		s.Receivers = append(s.Receivers, r.Name)
	}
	s.addSection("", c.Thresholds, c.Maintenance)
	for _, g := range c.Groups {
		s.Groups = append(s.Groups, g.Name)
		s.addSection(g.Name+"/", g.Thresholds, g.Maintenance)
		if g.Mode != s.Mode {
			s.GroupModes = append(s.GroupModes, g.Name+": "+string(g.Mode))
		}
	}
	acts := s.Mode != defend.Observe || slices.ContainsFunc(c.Groups, func(g Group) bool { return g.Mode != defend.Observe })
	if acts && len(s.Enforcers) == 0 {
		s.Warnings = append(s.Warnings, "a mode other than observe is set, but no enforcer: nothing will be dropped, and only a replay simulates one")
	}
	return s
}

func (s *Summary) addSection(prefix string, rules []threshold.Rule, windows []Window) {
	for _, r := range rules {
		s.Thresholds = append(s.Thresholds, prefix+r.Name)
	}
	for _, w := range windows {
		s.Maintenance = append(s.Maintenance, prefix+w.Name)
	}
}
