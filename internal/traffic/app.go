package traffic

const portDNS = 53

var httpMethods = [...]string{"GET ", "POST ", "HEAD ", "PUT ", "OPTIONS ", "DELETE ", "PATCH ", "CONNECT ", "TRACE "}

// mayBeHTTP looks for three capital letters at once, which rules out nearly every other payload.
func mayBeHTTP(first uint32) bool { return first&0xe0e0e000 == 0x40404000 }

func isHTTPRequest(payload []byte) bool {
	for _, method := range &httpMethods {
		if len(payload) >= len(method) && string(payload[:len(method)]) == method {
			return true
		}
	}
	return false
}

func isDNSQuery(payload []byte, sent int) bool {
	const (
		shortest          = 12 + 5 // the header and a question about the root
		responseAndOpcode = 0xf8
		oneQuestionOnly   = 1 << 16 // the counts of questions and of answers
	)
	return len(payload) >= 8 && sent >= shortest &&
		payload[2]&responseAndOpcode == 0 && be32(payload, 4) == oneQuestionOnly
}

func isQUICInitial(payload []byte) bool {
	if len(payload) < 5 {
		return false
	}
	// The long-header bit, the fixed bit and the packet type, which RFC 9369 renumbers, then the version.
	const v1, v2, draft = 0xc_00000001, 0xd_6b3343cf, 0xc_ff0000
	head := uint64(payload[0]>>4)<<32 | uint64(be32(payload, 1))
	return head == v1 || head == v2 || head>>8 == draft
}
