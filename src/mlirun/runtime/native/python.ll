; Calling Python. A ctypes callback would lose what a signal's handler raises as the call begins.

@dispatch = external global i8
@current = external global i8
@three_words = private constant [4 x i8] c"KKK\00"
@error_name = private constant [6 x i8] c"error\00"

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare i32 @PyObject_SetAttrString(ptr, ptr, ptr)
declare void @Py_DecRef(ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyLong_FromLong(i64)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

; Moves the exception that is being raised to `current.error`.
define internal void @keep_exception() {
entry:
  %type.at = alloca ptr
  %error.at = alloca ptr
  %frames.at = alloca ptr
  call void @PyErr_Fetch(ptr %type.at, ptr %error.at, ptr %frames.at)
  call void @PyErr_NormalizeException(ptr %type.at, ptr %error.at, ptr %frames.at)
  %type = load ptr, ptr %type.at
  %error = load ptr, ptr %error.at
  %frames = load ptr, ptr %frames.at
  %has.none = icmp eq ptr %frames, null
  br i1 %has.none, label %keep, label %attach
attach:
  call i32 @PyException_SetTraceback(ptr %error, ptr %frames)
  br label %keep
keep:
  call i32 @PyObject_SetAttrString(ptr @current, ptr @error_name, ptr %error)
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %error)
  call void @Py_DecRef(ptr %frames)
  ret void
}

; Says whether `function` returned.
define internal i1 @call_python(ptr %function, i64 %a, i64 %b, i64 %c) {
entry:
  %lock = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %function, ptr @three_words, i64 %a, i64 %b, i64 %c)
  %has.returned = icmp ne ptr %result, null
  br i1 %has.returned, label %done, label %raised
raised:
  call void @keep_exception()
  br label %done
done:
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %lock)
  ret i1 %has.returned
}

define internal void @in_python(i64 %number, ptr %slots) noinline {
entry:
  %state = call ptr @state()
  call void @flush(ptr %state)
  %state.word = ptrtoint ptr %state to i64
  %slots.word = ptrtoint ptr %slots to i64
  %has.returned = call i1 @call_python(ptr @dispatch, i64 %number, i64 %state.word, i64 %slots.word)
  br i1 %has.returned, label %done, label %raised
raised:
  call void @abandon(ptr %state)
  unreachable
done:
  call void @stop_if_interrupted(ptr %state)
  ret void
}

; The `write` of a C stream whose cookie is a Python function.
define i64 @mlirunWriteToPython(ptr %function, i64 %data, i64 %size) {
  %has.returned = call i1 @call_python(ptr %function, i64 %data, i64 %size, i64 0)
  %written = select i1 %has.returned, i64 %size, i64 0
  ret i64 %written
}

; `mlirunQueue` as a built-in function of Python, which is called much sooner than through ctypes.
define ptr @mlirunQueueFromPython(ptr %state.object, ptr %bytes) {
  %state = call ptr @PyLong_AsVoidPtr(ptr %state.object)
  %call = call ptr @PyBytes_AsString(ptr %bytes)
  %thread = call ptr @PyEval_SaveThread()
  %status = call i32 @mlirunQueue(ptr %state, ptr %call)
  call void @PyEval_RestoreThread(ptr %thread)
  %wide = zext i32 %status to i64
  %result = call ptr @PyLong_FromLong(i64 %wide)
  ret ptr %result
}
