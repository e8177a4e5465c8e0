$f = comdat any
$g = comdat any
@g = linkonce_odr global i32 5, comdat, align 4, !dbg !20
define linkonce_odr i32 @f(i32 %x) comdat !dbg !5 {
  %p = alloca i32, align 4
  store i32 %x, ptr %p, align 4
    #dbg_declare(ptr %p, !9, !DIExpression(), !10)
    #dbg_value(i32 %x, !9, !DIExpression(DW_OP_plus_uconst, 4), !10)
    #dbg_label(!11, !10)
  %y = load i32, ptr @g, align 4, !dbg !10
  %z = add nsw i32 %x, %y, !dbg !10
  ret i32 %z, !dbg !10
}
define i32 @main() {
  %r = call i32 @f(i32 2)
  ret i32 %r
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3, !4}
!llvm.ident = !{!12}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, producer: "clang", isOptimized: false, emissionKind: FullDebug, globals: !{!20})
!1 = !DIFile(filename: "a.c", directory: "/tmp")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 1, !"wchar_size", i32 4}
!4 = !{i32 8, !"PIC Level", i32 2}
!5 = distinct !DISubprogram(name: "f", scope: !1, file: !1, line: 1, type: !6, scopeLine: 1, spFlags: DISPFlagDefinition, unit: !0, retainedNodes: !{!9})
!6 = !DISubroutineType(types: !{!8, !8})
!8 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!9 = !DILocalVariable(name: "x", arg: 1, scope: !5, file: !1, line: 1, type: !8)
!10 = !DILocation(line: 1, column: 7, scope: !5)
!11 = !DILabel(scope: !5, name: "l", file: !1, line: 2)
!12 = !{!"clang"}
!20 = !DIGlobalVariableExpression(var: !21, expr: !DIExpression())
!21 = distinct !DIGlobalVariable(name: "g", scope: !0, file: !1, line: 1, type: !8, isLocal: false, isDefinition: true)
