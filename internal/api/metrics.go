package api

import (
	"context"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/incident"
)

func (s *server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// collector reads the daemon's figures when they are scraped, and so costs nothing in between.
type collector struct{ *server }

// Describe names nothing, which tells the registry not to collect while it registers.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	status, err := c.status(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	emitter := func(kind prometheus.ValueType) emit {
		return func(name, help string, value uint64, labels prometheus.Labels) {
			// Only a label that is not UTF-8 fails, and that should not cost the other metrics.
			if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("weir_"+name, help, nil, labels), kind, float64(value)); err == nil {
				out <- metric
			}
		}
	}
	counter, gauge := emitter(prometheus.CounterValue), emitter(prometheus.GaugeValue)

	counter("records_total", "Frames read.", status.Records, nil)
	counter("packets_total", "Packets on the wire that the records stand for.", status.Packets, nil)
	counter("bytes_total", "Bytes on the wire that the records stand for.", status.Bytes, nil)
	gauge("baselines", "Hosts and prefixes that have a baseline.", uint64(status.Baselines), nil)
	for _, ifc := range status.Interfaces {
		labels := prometheus.Labels{"interface": ifc.Name}
		gauge("interface_up", "Whether the interface is being captured.", oneIf(ifc.Up), labels)
		counter("interface_packets_total", "Packets captured.", ifc.Packets, labels)
		counter("interface_bytes_total", "Bytes captured.", ifc.Bytes, labels)
		counter("interface_dropped_total", "Frames that the kernel had no room for.", ifc.Dropped, labels)
	}
	for _, agent := range status.Agents {
		labels := prometheus.Labels{"role": agent.Role}
		gauge("agent_healthy", "Whether the agent can do all of its job.", oneIf(agent.Healthy), labels)
		counter("agent_restarts_total", "Times that the agent failed and was started again.", agent.Restarts, labels)
		for name, value := range agent.Counters {
			counter("agent_events_total", "The agent's own counters.", value, prometheus.Labels{"role": agent.Role, "event": name})
		}
	}
	for _, severity := range []incident.Severity{incident.Attack, incident.Notice} {
		// The other metrics matter most when the store fails.
		if n, err := c.store.CountActive(ctx, severity); err == nil {
			gauge("active_incidents", "Incidents that are going on.", uint64(n), prometheus.Labels{"severity": string(severity)})
		}
	}
	if answer, err := c.defence(ctx); err == nil {
		defenceMetrics(&answer, counter, gauge)
	}
}

type emit func(name, help string, value uint64, labels prometheus.Labels)

func defenceMetrics(answer *defend.Answer, counter, gauge emit) {
	type kind struct {
		enforcer string
		state    incident.MeasureState
	}
	measures := map[kind]uint64{}
	gauge("defence_halted", "Whether an operator has halted the defence.", oneIf(answer.Status.Halted), nil)
	for _, e := range answer.Status.Enforcers {
		labels := prometheus.Labels{"enforcer": e.Name}
		gauge("enforcer_healthy", "Whether the enforcer has no problem.", oneIf(e.Problem == ""), labels)
		counter("dropped_packets_total", "Packets that the enforcer dropped.", e.DroppedPackets, labels)
		counter("dropped_bytes_total", "Bytes that the enforcer dropped.", e.DroppedBytes, labels)
		for _, peer := range e.Peers {
			gauge("bgp_peer_up", "Whether the session is established.", oneIf(peer.Up), prometheus.Labels{"enforcer": e.Name, "peer": peer.Address.String()})
		}
		for _, state := range []incident.MeasureState{incident.Observed, incident.Awaiting, incident.Pending, incident.InForce, incident.Paused} {
			measures[kind{e.Name, state}] = 0 // so that a series does not come and go
		}
	}
	for _, m := range answer.Measures {
		measures[kind{m.Enforcer, m.State}]++
	}
	for k, n := range measures {
		gauge("measures", "Measures that are not over.", n, prometheus.Labels{"enforcer": k.enforcer, "state": string(k.state)})
	}
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
