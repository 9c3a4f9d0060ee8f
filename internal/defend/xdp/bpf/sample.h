// In each period, an order on a CPU samples its first drops one by one, and then one for every
// 1/THINNING of the drops so far. A sample carries the running count, and its weight is the
// difference from the one before, so a sample that is not taken loses nothing.

#define PERIOD 100000000
#define UNTHINNED 220
#define THINNING 32
#define RING_SIZE (4 << 20)

struct tally {
	__u64 packets, bytes;
	__u64 period_end;
	__u64 ring_at; // where the ring ended after the last sample
	__u32 seen, due; // drops in this period, and at which of them to sample
};

struct sample {
	__u64 time, packets;
	__u32 slot, cpu, frame_len, kept;
	__u8 frame[256];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, struct tally);
} tallies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_SIZE);
} samples SEC(".maps");

static __always_inline void count(struct xdp_md *ctx, const struct packet *p, __u32 slot, __u64 now)
{
	struct tally *t = lookup(&tallies, slot);
	if (!t)
		return;
	t->packets++, t->bytes += p->length;
	if (now >= t->period_end)
		t->period_end = now + PERIOD, t->seen = t->due = 0;
	if (++t->seen < t->due)
		return;
	if (t->seen >= UNTHINNED)
		t->due = t->seen + t->seen / THINNING;

	// The ring's second half is kept for those that have no sample waiting, so that none goes unseen.
	if (bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA) > RING_SIZE / 2 &&
	    bpf_ringbuf_query(&samples, BPF_RB_CONS_POS) < t->ring_at)
		return;
	struct sample *s = bpf_ringbuf_reserve(&samples, sizeof(*s), 0);
	if (!s)
		return;
	t->ring_at = bpf_ringbuf_query(&samples, BPF_RB_PROD_POS);
	s->time = bpf_ktime_get_boot_ns(), s->packets = t->packets, s->slot = slot, s->cpu = bpf_get_smp_processor_id();
	s->frame_len = bpf_xdp_get_buff_len(ctx);
	s->kept = copy(ctx, 0, s->frame_len, s->frame, sizeof(s->frame));
	bpf_ringbuf_submit(s, BPF_RB_NO_WAKEUP);
}
