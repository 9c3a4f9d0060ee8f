// A budget is one word for all CPUs: the time up to which it is spent. A packet that is over the
// limit only reads it. Time is in ticks of 1/256 ns, and may wrap.

#define BURST (100000000ull << 8)
#define MAX_DEBT (1ull << 46) // above what any packet can cost
#define RETRY_FACTOR 4

struct budget {
	__u64 spent, retries_spent;
	__u8 rest_of_cache_line[48];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, struct budget);
} budgets SEC(".maps");

static __always_inline int afford(__u64 *spent, __u64 now, __u64 cost)
{
	__u64 tick = now << 8, was = *(volatile __u64 *)spent, debt = was - tick;
	if (debt > MAX_DEBT) { // it lies in the past
		if (__sync_val_compare_and_swap(spent, was, tick + cost) == was)
			return 1;
	} else if (debt > BURST) {
		return 0;
	}
	__sync_fetch_and_add(spent, cost);
	return 1;
}

// A SYN that was over a limit leaves a note: 20 bits of its hash, and 12 of the time in units of 16.8 ms.
#define NOTE_TIME 0xfff
#define SOONEST_RETRY 30
#define LATEST_RETRY 2048
#define NOTE_PAGES 2048
#define NOTES_PER_PAGE 1024

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, NOTE_PAGES);
	__type(key, __u32);
	__type(value, __u32[NOTES_PER_PAGE]);
} syns SEC(".maps");

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

// is_retry notes a SYN, and reports whether the same was last noted as long ago as a client waits.
// The note is always renewed, so a flood that repeats itself quickly gains nothing.
static __always_inline int is_retry(const struct packet *p, __u64 seed, __u64 now)
{
	__u64 hash = mix(mix(mix(mix(seed, p->src.hi), p->src.lo), p->dst.hi), p->dst.lo);
	hash = mix(mix(hash, (__u64)p->seq << 32 | (__u32)p->src_port << 16 | p->dst_port), seed);
	__u32 *page = lookup(&syns, hash / NOTES_PER_PAGE % NOTE_PAGES);
	if (!page)
		return 0;
	__u32 *note = &page[hash % NOTES_PER_PAGE], old = *note;
	__u32 new = (hash >> 32 & ~NOTE_TIME) | (now >> 24 & NOTE_TIME), age = (new - old) & NOTE_TIME;
	*note = new;
	return (old ^ new) <= NOTE_TIME && age >= SOONEST_RETRY && age <= LATEST_RETRY;
}
