#include "go_asm.h"
#include "textflag.h"

// func prefetch(buckets []bucket, shift uint, keys []Key)
TEXT ·prefetch(SB), NOSPLIT, $0-56
	MOVQ buckets_base+0(FP), AX
	MOVQ shift+24(FP), CX
	MOVQ keys_base+32(FP), SI
	MOVQ keys_len+40(FP), BX
	JMP  check

next:
	MOVQ       (SI), DX
	SHRQ       CX, DX
	IMULQ      $bucket__size, DX
	PREFETCHT0 (AX)(DX*1)
	ADDQ       $8, SI

check:
	DECQ BX
	JGE  next
	RET
