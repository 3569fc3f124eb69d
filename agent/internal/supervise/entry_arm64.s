#include "go_asm.h"
#include "textflag.h"

#define SYS_fcntl 25
#define SYS_exit 93
#define SYS_rt_sigaction 134
#define SYS_rt_sigprocmask 135
#define F_GETFD 1

// The runtime finds its arguments through RSP, so this must leave RSP as it is.
TEXT ·entry(SB),NOSPLIT|NOFRAME,$0-0
	MOVD	$·inherited(SB), R19
	MOVD	$1, R0
	MOVB	R0, inheritedState_captured(R19)
	MOVD	ZR, R1
	MOVD	$8, R3

	MOVD	ZR, R0
	ADD	$inheritedState_mask, R19, R2
	MOVD	$SYS_rt_sigprocmask, R8
	SVC

	MOVD	ZR, R20
	ADD	$inheritedState_actions, R19, R2
nextSignal:
	ADD	$1, R20
	ADD	$sigaction__size, R2
	MOVD	R20, R0
	MOVD	$SYS_rt_sigaction, R8
	SVC
	CMP	$const_signalCount, R20
	BLT	nextSignal

	MOVD	ZR, R20
	MOVD	$F_GETFD, R1
	ADD	$inheritedState_streams, R19, R21
nextStream:
	MOVD	R20, R0
	MOVD	$SYS_fcntl, R8
	SVC
	MOVD	R0, (R21)(R20<<3)
	ADD	$1, R20
	CMP	$3, R20
	BLT	nextStream

	JMP	_rt0_arm64_linux(SB)

TEXT ·exitThread(SB),NOSPLIT|NOFRAME,$0-0
	MOVD	ZR, R0
	MOVD	$SYS_exit, R8
	SVC
	RET

TEXT ·exitThreadAddress(SB),NOSPLIT,$0-8
	MOVD	$·exitThread(SB), R0
	MOVD	R0, ret+0(FP)
	RET
