// The XDP program. After a change, run go generate in the folder above.

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// An order keeps one slot in the arrays of expiries, budgets and tallies. Two whole plans fit.
#define SLOTS 8192

#include "table.h"
#include "packet.h"
#include "limit.h"
#include "sample.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, __u64); // on the boot-time clock
} expiries SEC(".maps");

struct clock {
	__u64 jiffies, now;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct clock);
} clocks SEC(".maps");

// Reading the boot-time clock can take 40 ns, so a CPU does it once in a tick of the kernel.
static __always_inline __u64 coarse_time(void)
{
	struct clock *c = lookup(&clocks, 0);
	if (!c)
		return 0;
	__u64 jiffies = bpf_jiffies64();
	if (c->jiffies != jiffies)
		c->jiffies = jiffies, c->now = bpf_ktime_get_boot_ns();
	return c->now;
}

// A walk is one packet's way along the lists of its destination.
struct walk {
	struct packet p;
	void *table;
	__u64 seed, now;
	__u32 ifindex;
	__u32 next, limits, spares; // what is left of the lists
	__u32 slot;
	__u8 dropped, spared, noted, retry;
};

static __always_inline int has(const __u8 *bits, __u8 v)
{
	return bits[v / 8] >> v % 8 & 1;
}

__noinline int later_range_allows(const struct set *s, __u32 v)
{
	for (int i = 1; s && i < MAX_RANGES && i < s->count; i++)
		if (v <= s->ranges[i].hi)
			return v >= s->ranges[i].lo;
	return 0;
}

static __always_inline int allows(const struct set *s, __u16 v)
{
	return v <= s->ranges[0].hi ? v >= s->ranges[0].lo : s->count > 1 && later_range_allows(s, v);
}

static __always_inline int matches(const struct walk *w, const struct rule *r)
{
	const struct packet *p = &w->p;
	if (!has(r->protocols, p->proto))
		return 0;
	if (r->needs_transport &&
	    !(p->has_transport && allows(&r->src_ports, p->src_port) && allows(&r->dst_ports, p->dst_port) &&
	      has(r->flags, p->flags) && allows(&r->windows, p->window) &&
	      p->payload_len >= r->payload_len && (p->payload & r->payload_mask) == r->payload))
		return 0;
	if (!(r->fragments >> p->fragment & 1) || !allows(&r->lengths, p->length) || !has(r->ttls, p->ttl) ||
	    (r->ifindex && r->ifindex != w->ifindex))
		return 0;
	if (!r->sources)
		return 1;
	struct entry *e = find(w->table, r->sources, &p->src);
	return e && e->drops;
}

static __always_inline int within_limit(struct walk *w, const struct rule *r)
{
	const __u8 syn = 0x02, rst = 0x04, ack = 0x10;
	struct budget *b = lookup(&budgets, r->slot);
	__u64 cost = r->price * (r->per_byte ? w->p.length : 1) >> 16;
	if (!b || afford(&b->spent, w->now, cost))
		return 1;
	if (!w->p.has_transport || (w->p.flags & (syn | rst | ack)) != syn)
		return 0;
	if (!w->noted)
		w->noted = 1, w->retry = is_retry(&w->p, w->seed, w->now);
	return w->retry && afford(&b->retries_spent, w->now, cost / RETRY_FACTOR);
}

// The steps of a walk return 1 to end it.

static __always_inline long try_spare(__u32 i, struct walk *w)
{
	struct rule *r = w->spares ? lookup(w->table, w->spares) : 0;
	if (!r)
		return 1;
	w->spares = r->next;
	return w->spared = matches(w, r);
}

static __always_inline long try_order(__u32 i, struct walk *w)
{
	if (!w->next)
		w->next = w->limits, w->limits = 0;
	struct rule *r = w->next ? lookup(w->table, w->next) : 0;
	if (!r)
		return 1;
	w->next = r->next;
	if (!matches(w, r))
		return 0;
	if (!w->now)
		w->now = coarse_time();
	__u64 *expires = lookup(&expiries, r->slot);
	if (!expires || w->now >= *expires)
		return 0;
	if (r->price && within_limit(w, r))
		return 0;
	w->slot = r->slot;
	return w->dropped = 1;
}

// WALK takes the first steps with no call.
#define WALK(try, w, first) do { \
	int ended = 0; \
	_Pragma("nounroll") for (int i = 0; i < first && !ended; i++) \
		ended = try(i, w); \
	if (!ended) \
		bpf_loop(CELLS, try, w, 0); \
} while (0)

SEC("xdp.frags")
int weir(struct xdp_md *ctx)
{
	void *table = lookup(&tables, 0);
	struct header *h = table ? lookup(table, 0) : 0;
	if (!h || !h->orders)
		return XDP_PASS;
	struct walk w = {.table = table, .seed = h->seed, .ifindex = ctx->ingress_ifindex};
	if (!read_ip(ctx, &w.p))
		return XDP_PASS;
	struct entry *e = find(table, w.p.kind == IPV6 ? h->roots[1] : h->roots[0], &w.p.dst);
	if (!e || !(e->drops | e->limits))
		return XDP_PASS;
	w.next = e->drops, w.limits = e->limits, w.spares = e->spares;
	w.p.has_transport = read_transport(ctx, &w.p);
	WALK(try_spare, &w, 6);
	if (w.spared)
		return XDP_PASS;
	WALK(try_order, &w, 33);
	if (!w.dropped)
		return XDP_PASS;
	count(ctx, &w.p, w.slot, w.now);
	return XDP_DROP;
}

// These put the types in the object, for bpf2go.
struct header *type_header __hidden;
struct node *type_node __hidden;
struct rule *type_rule __hidden;
struct sample *type_sample __hidden;

char program_license[] SEC("license") = "Apache-2.0";
