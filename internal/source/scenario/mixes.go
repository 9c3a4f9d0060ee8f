package scenario

// mix is benign traffic: behaviours, and the weight of each in the packet rate.
type mix []ingredient

type ingredient struct {
	weight float64
	behaviour
}

// scaled returns the mix with weights that add up to total.
func (m mix) scaled(total float64) mix {
	sum := 0.0
	for _, in := range m {
		sum += in.weight
	}
	out := make(mix, len(m))
	for i, in := range m {
		out[i] = ingredient{in.weight * total / sum, in.behaviour}
	}
	return out
}

// withChores adds the little that every host sends and receives, whatever its job.
func withChores(w *world, hosts picker, job mix) mix {
	chores := mix{
		{4, lookups(hosts, w.population("upstream resolvers", 2, serverStacks), 300, true)},
		{0.5, timeQueries(hosts, w.population("time servers", 4, serverStacks))},
		{1.5, pings(w.regulars("monitors", 30, userStacks), hosts)},
		{1, backgroundScans(w, hosts)},
		{0.5, failedConnections(w.visitors(), hosts)},
		{0.5, failedConnections(hosts, w.sites())},
		{0.5, pathErrors(w, hosts)},
	}
	if w.ipv6 {
		chores = append(chores, ingredient{0.5, neighbourDiscovery(w, hosts)})
	}
	return append(job.scaled(97), chores.scaled(3)...)
}

// sites are the outside servers that own users visit.
func (w *world) sites() picker { return w.regulars("sites", 600, serverStacks) }

// A role is what hosts do all day.
type role func(w *world, hosts picker) mix

func webServer(w *world, hosts picker) mix {
	return mix{
		{92, browsing(w, w.visitors(), hosts, 0)},
		{3, idleConnections(w.visitors(), hosts)},
		{5, browsing(w, hosts, w.population("back ends", 5, serverStacks), 0)},
	}
}

func quicServer(w *world, hosts picker) mix {
	return mix{{80, quicBrowsing(w.visitors(), hosts)}, {20, browsing(w, w.visitors(), hosts, 0)}}
}

func nameServer(w *world, hosts picker) mix {
	resolvers := either(0.9, w.regulars("resolvers", 3000, serverStacks), w.strangers(serverStacks))
	return mix{{1, lookups(resolvers, hosts, 500, false)}}
}

func webAndNameServer(w *world, hosts picker) mix {
	return append(webServer(w, hosts).scaled(70), nameServer(w, hosts).scaled(30)...)
}

// resolver shows only the outer side: its clients are inside, and do not pass the capture point.
func resolver(w *world, hosts picker) mix {
	return mix{{1, lookups(hosts, w.regulars("name servers", 20_000, serverStacks), 200_000, false)}}
}

func idleServer(w *world, hosts picker) mix {
	return mix{{90, idleConnections(w.visitors(), hosts)}, {10, browsing(w, w.visitors(), hosts, 0)}}
}

func workstation(w *world, hosts picker) mix {
	return mix{{65, browsing(w, hosts, w.sites(), 0)}, {30, quicBrowsing(hosts, w.sites())}, {5, idleConnections(hosts, w.sites())}}
}

func natGateway(w *world, hosts picker) mix {
	users := behindNAT(hosts)
	return append(workstation(w, users).scaled(55), mix{
		{15, downloads(users, w.sites())},
		{10, downloads(users, w.sites())},
		{12, quicDownloads(users, w.sites())},
		{8, calls(users, w.population("conference servers", 6, serverStacks))},
	}...)
}

func tunnelEnd(w *world, hosts picker) mix {
	d := newDice(w.seed, "tunnel")
	t := &tunnel{near: w.victim, far: w.remote(d.Uint64(), serverStacks), vxlan: d.chance(0.5)}
	inside := w.ownGroup(2, 8)
	return mix{
		{60, through(t, browsing(w, w.visitors(), inside, 0))},
		{25, through(t, browsing(w, inside, w.sites(), 0))},
		{15, vpn(w.population("branch offices", 3, serverStacks), hosts)},
	}
}

// network is every role at once. The function gives the hosts for each, from a first host number
// and a count.
func network(w *world, group func(first, n int) picker) mix {
	var all mix
	for _, part := range []struct {
		weight   float64
		role     role
		first, n int
	}{
		{34, webServer, 20, 120}, {10, quicServer, 20, 10}, {6, nameServer, 2, 2}, {6, resolver, 4, 1},
		{14, natGateway, 5, 2}, {14, workstation, 140, 110}, {3, idleServer, 7, 2},
	} {
		all = append(all, part.role(w, group(part.first, part.n)).scaled(part.weight)...)
	}
	return append(all, mix{
		{2, timeQueries(w.strangers(deviceStacks), group(9, 1))},
		{6, calls(w.visitors(), group(10, 1))},
		{5, vpn(w.visitors(), group(11, 1))},
	}...)
}

// busySubnet is a network in which the victim is one web server among many.
func busySubnet(w *world, victim picker) mix {
	return append(network(w, w.ownGroup).scaled(88), append(webServer(w, victim).scaled(11),
		ingredient{1, backgroundScans(w, w.ownGroup(1, 254))})...)
}
