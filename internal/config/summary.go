package config

import "github.com/weir/weir/internal/detect/threshold"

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
}

// Summary returns the summary, in which no list is nil.
func (c *Config) Summary() Summary {
	s := Summary{
		Interfaces: append([]string{}, c.Interfaces...), Networks: []string{}, Groups: []string{},
		Receivers: []string{}, Thresholds: []string{}, Maintenance: []string{},
		Sensitivity: c.Detection.Sensitivity, API: "http://" + c.API.Listen, DataDir: c.DataDir,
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
