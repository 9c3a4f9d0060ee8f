// This follows internal/traffic step by step, but opens no tunnel. A call can cost 10 ns, so the
// usual packet makes none. The functions for the others are not static, and so are verified only once.

#define MAX_LINK_HEADERS 16
#define MAX_EXTENSIONS 12
#define MAX_IP_LEN 0xffff

enum { WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT };
enum { ICMP = 1, TCP = 6, UDP = 17, ICMPV6 = 58 };
enum { HOP_BY_HOP = 0, ROUTING = 43, FRAGMENT = 44, AUTH = 51, DESTINATION = 60 };
enum { IPV4 = 0x0800, BRIDGED = 0x6558, IPV6 = 0x86dd, MPLS = 0x8847, OTHER = 0xffff };

struct packet {
	struct addr src, dst;
	__u64 payload;
	__u32 seq;
	__u32 at, end; // the next header, and the end of the IP packet
	__u16 kind, length, window;
	__u16 src_port, dst_port; // or ICMP's type and code
	__u8 proto, ttl, flags, fragment, has_transport, payload_len;
};

#define BE16(h, at) bpf_ntohs(*(__u16 *)((h) + (at)))
#define BE32(h, at) bpf_ntohl(*(__u32 *)((h) + (at)))
#define BE64(h, at) ((__u64)BE32(h, at) << 32 | BE32(h, (at) + 4))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// peek returns size bytes of the frame's first buffer.
static __always_inline __u8 *peek(struct xdp_md *ctx, __u64 at, int size)
{
	__u8 *h = (__u8 *)(long)ctx->data + (at & 0x7fff);
	return at <= 0x7fff && h + size <= (__u8 *)(long)ctx->data_end ? h : 0;
}

// copy reads as much of size bytes as lies before end, and returns how much that is.
static __always_inline __u64 copy(struct xdp_md *ctx, __u64 at, __u64 end, void *to, __u64 size)
{
	__u64 n = end - at;
	asm volatile("" : "+r"(n)); // or clang tests other registers than the one that the verifier follows
	if (at >= end || n < 1)
		return 0;
	if (n > size)
		n = size;
	return bpf_xdp_load_bytes(ctx, at, to, n) ? 0 : n;
}

static __always_inline int step(struct packet *p, int size, __u16 kind)
{
	p->at += size;
	p->kind = kind;
	return 1;
}

static __always_inline int is_vlan(__u16 kind)
{
	return kind == 0x8100 || kind == 0x88a8 || kind == 0x9100;
}

// unwrap steps over one header that stands before IP.
__noinline int unwrap(struct xdp_md *ctx, struct packet *p)
{
	__u8 *h = p ? peek(ctx, p->at, 16) : 0;
	if (!h)
		return 0;
	if (is_vlan(p->kind))
		return step(p, 4, BE16(h, 2));
	switch (p->kind) {
	case BRIDGED:
		return step(p, 14, BE16(h, 12));
	case MPLS:
	case MPLS + 1:
		if (!(h[2] & 1))
			return step(p, 4, MPLS);
		if (h[4] >> 4 == 0)
			return step(p, 8, BRIDGED);
		return step(p, 4, h[4] >> 4 == 4 ? IPV4 : h[4] >> 4 == 6 ? IPV6 : OTHER);
	case 0x8864: { // PPPoE
		__u16 ppp = h[6] & 1 ? h[6] : BE16(h, 6);
		return step(p, 8 - (h[6] & 1), ppp == 0x21 ? IPV4 : ppp == 0x57 ? IPV6 : ppp == 0x281 ? MPLS : OTHER);
	}
	}
	return p->kind <= 1500 && BE64(h, 0) >> 16 == 0xaaaa03000000 && step(p, 8, BE16(h, 6)); // SNAP
}

static __always_inline int is_extension(__u8 proto)
{
	return proto == HOP_BY_HOP || proto == ROUTING || proto == FRAGMENT || proto == AUTH || proto == DESTINATION;
}

// skip_extension steps over one IPv6 extension header, if there is a sound one.
__noinline int skip_extension(struct xdp_md *ctx, struct packet *p)
{
	__u8 h[4] __attribute__((aligned(4))) = {};
	if (!p || !is_extension(p->proto) || p->fragment == LATER_FRAGMENT || p->at + 8 > p->end ||
	    bpf_xdp_load_bytes(ctx, p->at, h, sizeof(h)))
		return 0;
	__u32 size = 8;
	if (p->proto != FRAGMENT)
		size += h[1] * (p->proto == AUTH ? 4 : 8);
	else if (BE16(h, 2) >> 3)
		p->fragment = LATER_FRAGMENT;
	else if (h[3] & 1)
		p->fragment = FIRST_FRAGMENT;
	if (p->at + size > p->end)
		return 0;
	p->proto = h[0];
	p->at += size;
	return 1;
}

static __always_inline int read_ipv4(struct xdp_md *ctx, struct packet *p)
{
	__u8 *h = peek(ctx, p->at, 20);
	if (!h)
		return 0;
	__u32 header = (h[0] & 0xf) * 4, length = BE16(h, 2) ?: MIN(bpf_xdp_get_buff_len(ctx) - p->at, MAX_IP_LEN);
	if (h[0] >> 4 != 4 || header < 20 || length < header)
		return 0;
	p->ttl = h[8], p->proto = h[9], p->length = length;
	p->src.lo = 0xffffull << 32 | BE32(h, 12), p->dst.lo = 0xffffull << 32 | BE32(h, 16);
	if (BE16(h, 6) & 0x3fff)
		p->fragment = BE16(h, 6) & 0x1fff ? LATER_FRAGMENT : FIRST_FRAGMENT;
	p->end = p->at + length;
	p->at += header;
	return 1;
}

static __always_inline int read_ipv6(struct xdp_md *ctx, struct packet *p)
{
	__u8 *h = peek(ctx, p->at, 40);
	if (!h)
		return 0;
	__u32 length = 40 + BE16(h, 4);
	if (length == 40 && bpf_xdp_get_buff_len(ctx) - p->at >= 60) // too long for padding: offload or a jumbogram
		length = bpf_xdp_get_buff_len(ctx) - p->at;
	p->proto = h[6], p->ttl = h[7], p->length = MIN(length, MAX_IP_LEN);
	p->src.hi = BE64(h, 8), p->src.lo = BE64(h, 16);
	p->dst.hi = BE64(h, 24), p->dst.lo = BE64(h, 32);
	if (h[0] >> 4 != 6 || (p->dst.hi == 0 && p->dst.lo >> 32 == 0xffff))
		return 0;
	p->end = p->at + p->length;
	p->at += 40;
	if (is_extension(p->proto))
		for (int i = 0; i < MAX_EXTENSIONS && skip_extension(ctx, p); i++)
			;
	return 1;
}

// read_ip fills in a zeroed p as far as the transport header, and reports whether the frame gives a record.
static __always_inline int read_ip(struct xdp_md *ctx, struct packet *p)
{
	__u8 *h = peek(ctx, 0, 14);
	if (!h)
		return 0;
	step(p, 14, BE16(h, 12));
	int headers = 0;
	if (is_vlan(p->kind) && (h = peek(ctx, 14, 4)))
		headers += step(p, 4, BE16(h, 2));
	for (; p->kind != IPV4 && p->kind != IPV6; headers++)
		if (headers == MAX_LINK_HEADERS || !unwrap(ctx, p))
			return 0;
	return p->kind == IPV4 ? read_ipv4(ctx, p) : read_ipv6(ctx, p);
}

// read_transport fills in the rest of p, and reports whether there is a sound transport header.
static __always_inline int read_transport(struct xdp_md *ctx, struct packet *p)
{
	if (p->fragment == LATER_FRAGMENT)
		return 0;
	__u8 spare[16] __attribute__((aligned(8))) = {};
	__u32 end = p->end;
	if (!peek(ctx, end - 1, 1)) { // it lies in another buffer, or the length is false
		__u32 frame_len = bpf_xdp_get_buff_len(ctx);
		end = MIN(end, frame_len);
	}
	__u32 sent = p->end - p->at, have = MIN(end - p->at, sizeof(spare));
	__u8 *h = peek(ctx, p->at, sizeof(spare));
	if (!h) {
		have = copy(ctx, p->at, end, spare, sizeof(spare));
		h = spare;
	}
	p->src_port = BE16(h, 0), p->dst_port = BE16(h, 2);
	if (p->proto == TCP) {
		__u32 size = (h[12] >> 4) * 4;
		p->seq = BE32(h, 4), p->flags = h[13], p->window = BE16(h, 14);
		return have == 16 && size >= 20 && size <= sent;
	}
	if (p->proto == UDP) {
		__u32 length = BE16(h, 4);
		p->payload = BE64(h, 8), p->payload_len = have > 8 ? have - 8 : 0;
		return sent >= 8 && have >= 6 &&
		       (p->length == MAX_IP_LEN || (length >= 8 && (length <= sent || p->fragment != WHOLE)));
	}
	p->src_port = h[0], p->dst_port = h[1];
	return have >= 2 && (p->kind == IPV4 ? p->proto == ICMP && sent >= 8 : p->proto == ICMPV6 && sent >= 4);
}
