#include "go_asm.h"
#include "textflag.h"

#define SYS_rt_sigaction 13
#define SYS_rt_sigprocmask 14
#define SYS_exit 60
#define SYS_fcntl 72
#define F_GETFD 1

// The runtime finds its arguments through SP, so this must leave SP as it is.
TEXT ·entry(SB),NOSPLIT|NOFRAME,$0-0
	LEAQ	·inherited(SB), BX
	MOVB	$1, inheritedState_captured(BX)
	XORL	SI, SI
	MOVL	$8, R10

	XORL	DI, DI
	LEAQ	inheritedState_mask(BX), DX
	MOVL	$SYS_rt_sigprocmask, AX
	SYSCALL

	LEAQ	inheritedState_actions(BX), DX
nextSignal:
	INCL	DI
	ADDQ	$sigaction__size, DX
	MOVL	$SYS_rt_sigaction, AX
	SYSCALL
	CMPL	DI, $const_signalCount
	JLT	nextSignal

	XORL	DI, DI
	MOVL	$F_GETFD, SI
nextStream:
	MOVL	$SYS_fcntl, AX
	SYSCALL
	MOVQ	AX, inheritedState_streams(BX)(DI*8)
	INCL	DI
	CMPL	DI, $3
	JLT	nextStream

	JMP	_rt0_amd64_linux(SB)

TEXT ·exitThread(SB),NOSPLIT|NOFRAME,$0-0
	XORL	DI, DI
	MOVL	$SYS_exit, AX
	SYSCALL
	RET

TEXT ·exitThreadAddress(SB),NOSPLIT,$0-8
	LEAQ	·exitThread(SB), AX
	MOVQ	AX, ret+0(FP)
	RET
