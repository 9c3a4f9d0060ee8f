// The table is an array of cells that never changes: a new plan is a new table, swapped in whole.
// Cell 0 is the header, so a link of 0 leads nowhere.

#define CELLS 8192
#define MAX_RANGES 32
#define FANOUT 32
#define MAX_DEPTH 4

struct addr {
	__u64 hi, lo; // as traffic.Addr
};

struct header {
	__u64 seed;
	__u32 roots[2]; // the trees of destinations, for IPv4 and IPv6
	__u32 orders;   // they are in the cells from 1
	__u8 digest[32];
};

// An entry stands for the addresses from its own to the next entry's.
struct entry {
	struct addr from;
	__u32 below; // 0 in a leaf
	// In a tree of destinations these begin three lists of rules. In one of sources, drops is 1 or 0.
	__u32 drops, limits, spares;
};

// A node is filled up with copies of its last entry.
struct node {
	struct entry entries[FANOUT];
};

struct range {
	__u16 lo, hi;
};

// The ranges of a set rise, and do not overlap.
struct set {
	__u32 count;
	struct range ranges[MAX_RANGES];
};

struct rule {
	__u32 next;    // on the same prefix, or else on the nearest that holds it
	__u32 ifindex; // 0 for any
	__u32 sources; // a tree, or 0 for any
	__u8 fragments, needs_transport, payload_len, per_byte;
	__u64 payload, payload_mask;
	__u8 protocols[32], ttls[32], flags[32];
	struct set src_ports, dst_ports, lengths, windows;

	__u64 price; // of a packet or a byte, in 2^-16 ticks; 0 for a drop
	__u32 slot;
	__u8 id[12];
	__u64 packets_before, bytes_before; // what the slot had counted for earlier orders
};

struct cell {
	__u8 bytes[sizeof(struct node)];
};
_Static_assert(sizeof(struct rule) <= sizeof(struct cell), "a rule fits in a cell");

struct cells {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, CELLS); // a fixed size lets the kernel inline the lookup
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct cell));
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(values, struct cells);
} tables SEC(".maps");

static __always_inline void *lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

static __always_inline struct entry *find(void *table, __u32 cell, const struct addr *a)
{
	__u64 hi = a->hi, lo = a->lo;
#pragma nounroll
	for (int depth = 0; depth < MAX_DEPTH; depth++) {
		struct entry *e = lookup(table, cell);
		if (!e)
			break;
#pragma unroll
		for (int step = FANOUT / 2; step; step /= 2) {
			struct addr *from = &e[step].from;
			if (from->hi < hi || (from->hi == hi && from->lo <= lo))
				e += step;
		}
		if (!(cell = e->below))
			return e;
	}
	return 0;
}
