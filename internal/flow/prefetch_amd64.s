#include "go_asm.h"
#include "textflag.h"

// func prefetch(buckets *[tableBuckets]bucket, keys []Key)
TEXT ·prefetch(SB), NOSPLIT, $0-32
	MOVQ buckets+0(FP), AX
	MOVQ keys_base+8(FP), SI
	MOVQ keys_len+16(FP), CX
	JMP  check

next:
	MOVQ       (SI), DX
	SHRQ       $(64-const_bucketBits), DX
	IMULQ      $bucket__size, DX
	PREFETCHT0 (AX)(DX*1)
	ADDQ       $8, SI

check:
	DECQ CX
	JGE  next
	RET
