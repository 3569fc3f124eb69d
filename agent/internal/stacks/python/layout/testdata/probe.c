// Prints the layout of the CPython whose headers it is compiled against, one
// "offset FIELD N" a line. From 3.13 it also prints "published FIELD N": where
// in _Py_DebugOffsets the running interpreter gives that offset.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_pystate.h>
#if MINOR >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe_structs.h>
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#endif

#define VALUE(field, value) printf("offset " #field " %zu\n", (size_t)(value))
#define MEMBER(field, type, member) VALUE(field, offsetof(type, member))
#if MINOR >= 13
#define PUBLISHED(field, entry) printf("published " #field " %zu\n", offsetof(_Py_DebugOffsets, entry))
#else
#define PUBLISHED(field, entry) (void)0
#endif
#define BOTH(field, type, member, entry) MEMBER(field, type, member), PUBLISHED(field, entry)

static void threads(void) {
    BOTH(RuntimeInterpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    BOTH(InterpreterNext, PyInterpreterState, next, interpreter_state.next);
    BOTH(ThreadNext, PyThreadState, next, thread_state.next);
    BOTH(ThreadInterpreter, PyThreadState, interp, thread_state.interp);
    BOTH(ThreadPthread, PyThreadState, thread_id, thread_state.thread_id);
#if MINOR >= 11
    BOTH(InterpreterThreads, PyInterpreterState, threads.head, interpreter_state.threads_head);
    BOTH(ThreadNativeID, PyThreadState, native_thread_id, thread_state.native_thread_id);
    BOTH(ThreadChunk, PyThreadState, datastack_chunk, thread_state.datastack_chunk);
#else
    MEMBER(InterpreterThreads, PyInterpreterState, tstate_head);
#endif
#if MINOR >= 12
    BOTH(ThreadStatus, PyThreadState, _status, thread_state.status);
    PyThreadState thread;
    unsigned status;
    memset(&thread, 0, sizeof thread);
    thread._status.active = 1;
    memcpy(&status, &thread._status, sizeof status);
    VALUE(ThreadActiveBit, __builtin_ctz(status));
#else
    MEMBER(RuntimeCurrentThread, _PyRuntimeState, gilstate.tstate_current);
#endif
#if MINOR >= 13
    BOTH(ThreadFrame, PyThreadState, current_frame, thread_state.current_frame);
#elif MINOR >= 11
    MEMBER(ThreadFrame, PyThreadState, cframe);
    MEMBER(CFrameCurrent, _PyCFrame, current_frame);
#else
    MEMBER(ThreadFrame, PyThreadState, frame);
#endif
}

static void frames(void) {
#if MINOR <= 10
    MEMBER(FramePrevious, PyFrameObject, f_back);
    MEMBER(FrameCode, PyFrameObject, f_code);
    MEMBER(FrameContext, PyFrameObject, f_builtins);
    MEMBER(FrameInstruction, PyFrameObject, f_lasti);
    VALUE(FrameSize, offsetof(PyFrameObject, f_lasti) + sizeof(int));
#else
    BOTH(FramePrevious, _PyInterpreterFrame, previous, interpreter_frame.previous);
    BOTH(FrameOwner, _PyInterpreterFrame, owner, interpreter_frame.owner);
    BOTH(FrameSize, _PyInterpreterFrame, localsplus, interpreter_frame.localsplus);
#if MINOR == 11
    MEMBER(FrameContext, _PyInterpreterFrame, f_func);
    MEMBER(FrameIsEntry, _PyInterpreterFrame, is_entry);
#else
    MEMBER(FrameContext, _PyInterpreterFrame, f_funcobj);
#endif
#if MINOR <= 12
    MEMBER(FrameCode, _PyInterpreterFrame, f_code);
    MEMBER(FrameInstruction, _PyInterpreterFrame, prev_instr);
#else
    BOTH(FrameCode, _PyInterpreterFrame, f_executable, interpreter_frame.executable);
    BOTH(FrameInstruction, _PyInterpreterFrame, instr_ptr, interpreter_frame.instr_ptr);
#endif
#if MINOR <= 13
    MEMBER(FrameStackTop, _PyInterpreterFrame, stacktop);
#else
    PUBLISHED(FrameCopy, interpreter_frame.tlbc_index);
    PUBLISHED(CodeCopies, code_object.co_tlbc);
#ifdef Py_GIL_DISABLED
    MEMBER(FrameCopy, _PyInterpreterFrame, tlbc_index);
    MEMBER(CodeCopies, PyCodeObject, co_tlbc);
#endif
#endif
#endif
}

static void code(void) {
    BOTH(CodeFile, PyCodeObject, co_filename, code_object.filename);
    BOTH(CodeFirstLine, PyCodeObject, co_firstlineno, code_object.firstlineno);
#if MINOR >= 10
    BOTH(CodeLines, PyCodeObject, co_linetable, code_object.linetable);
#else
    MEMBER(CodeLines, PyCodeObject, co_lnotab);
#endif
#if MINOR >= 11
    BOTH(CodeName, PyCodeObject, co_qualname, code_object.qualname);
    BOTH(CodeBytecode, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
    MEMBER(CodeStackSize, PyCodeObject, co_stacksize);
    MEMBER(CodeLocals, PyCodeObject, co_nlocalsplus);
#else
    MEMBER(CodeName, PyCodeObject, co_name);
    MEMBER(CodeFlags, PyCodeObject, co_flags);
#endif
#if MINOR >= 12
    _Static_assert(offsetof(PyCodeObject, co_firstlineno) < offsetof(PyCodeObject, co_version) &&
                       offsetof(PyCodeObject, co_version) < offsetof(PyCodeObject, co_linetable),
                   "co_version is no longer among the members that identify a code object");
#endif
}

static void objects(void) {
    BOTH(ObjectType, PyObject, ob_type, pyobject.ob_type);
    BOTH(ObjectLength, PyVarObject, ob_size, bytes_object.ob_size);
    BOTH(TypeName, PyTypeObject, tp_name, type_object.tp_name);
    BOTH(TypeFlags, PyTypeObject, tp_flags, type_object.tp_flags);
    BOTH(BytesData, PyBytesObject, ob_sval, bytes_object.ob_sval);
    BOTH(StringLength, PyASCIIObject, length, unicode_object.length);
    BOTH(StringState, PyASCIIObject, state, unicode_object.state);
    VALUE(StringASCII, sizeof(PyASCIIObject)), PUBLISHED(StringASCII, unicode_object.asciiobject_size);
    VALUE(StringCompact, sizeof(PyCompactUnicodeObject));

    PyASCIIObject text;
    unsigned state;
    memset(&text, 0, sizeof text);
    text.state.kind = 1;
    memcpy(&state, &text.state, sizeof state);
    VALUE(StringKindBit, __builtin_ctz(state));
}

int main(void) {
    threads();
    frames();
    code();
    objects();
    return 0;
}
