!doubles = !spirv.ptr<f64, CrossWorkgroup>
spirv.module Physical64 OpenCL {
  spirv.func @k(%out: !doubles, %at: i8, %x: f64, %v: vector<3xf32>, %local: !spirv.ptr<i32, Workgroup>) "None" {
    %index = spirv.UConvert %at : i8 to i64
    %place = spirv.InBoundsPtrAccessChain %out[%index] : !doubles, i64 -> !doubles
    %address = spirv.ConvertPtrToU %place : !doubles to i64
    %again = spirv.ConvertUToPtr %address : i64 to !doubles
    %e = spirv.CL.exp %x : f64
    %f = spirv.CL.fma %e, %x, %x : f64
    %number = spirv.Ordered %f, %f : f64
    spirv.BranchConditional %number, ^store(%f : f64), ^other
  ^other:
    %none = spirv.Undef : f64
    spirv.Branch ^store(%none : f64)
  ^store(%value: f64):
    spirv.Store "CrossWorkgroup" %again, %value ["Aligned", 8] : f64
    spirv.Return
  }
  spirv.EntryPoint "Kernel" @k
}
