"""The same made-up launches of an MI300X or an H100, as each profiler would write them."""

import json
import sqlite3
from contextlib import closing
from typing import NamedTuple


class Launch(NamedTuple):
    name: str
    blocks: int = 608
    threads: int = 256
    start_ns: int = 1000
    duration_ns: int = 2500
    vgprs: int = 24
    agprs: int = 8
    lds: int = 4096


def _lines(path, header, lines):
    with open(path, "w") as file:
        file.write(header)
        file.writelines(lines)


def _json(path, head, items, tail):
    with open(path, "w") as file:
        file.write(head)
        file.writelines(("," if number else "") + item + "\n" for number, item in enumerate(items))
        file.write(tail)


def rocprof_v1(path, launches):
    header = "Index,KernelName,gpu-id,pid,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,wave_size,sig,BeginNs,EndNs\n"
    rows = (
        f'{i},"{x.name}",2,7,{x.blocks * x.threads},{x.threads},{x.lds},0,{x.vgprs},{x.agprs},32,64,0x0,'
        f"{x.start_ns},{x.start_ns + x.duration_ns}\n"
        for i, x in enumerate(launches)
    )
    _lines(path, header, rows)


def _compute(path, launches, more_headings, endings, fraction=""):
    header = (
        "Dispatch_ID,GPU_ID,Grid_Size,Workgroup_Size,LDS_Per_Workgroup,Scratch_Per_Workitem,Arch_VGPR,Accum_VGPR,SGPR,"
        f"Kernel_Name,Start_Timestamp,End_Timestamp,{more_headings}\n"
    )
    rows = (
        f'{i},2,{x.blocks * x.threads},{x.threads},{x.lds},0,{x.vgprs},{x.agprs},32,"{x.name}",'
        f"{x.start_ns}{fraction},{x.start_ns + x.duration_ns}{fraction},{ending}\n"
        for i, x in enumerate(launches)
        for ending in endings
    )
    _lines(path, header, rows)


def rocprof_v2(path, launches):
    _compute(path, launches, "Wave_Size,Correlation_ID", ["64,0"])


def compute_wide(path, launches):
    _compute(path, launches, ",".join(f"TCC_HIT[{i}]" for i in range(40)), [",".join(["7.0"] * 40)], ".5")


def compute_long(path, launches):
    _compute(path, launches, "Counter_Name,Counter_Value", ["SQ_WAVES,1.0", "TCC_HIT,2.0"])


def rocprof_v3(path, launches):
    header = (
        '"Kind","Agent_Id","Dispatch_Id","Kernel_Name","Start_Timestamp","End_Timestamp","LDS_Block_Size",'
        '"Scratch_Size","VGPR_Count","Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y",'
        '"Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"\n'
    )
    rows = (
        f'"KERNEL_DISPATCH","Agent 2",{i},"{x.name}",{x.start_ns},{x.start_ns + x.duration_ns},{x.lds},0,'
        f"{x.vgprs},{x.agprs},32,{x.threads},1,1,{x.threads},{x.blocks},1\n"
        for i, x in enumerate(launches)
    )
    _lines(path, header, rows)


def nsys(path, launches):
    header = (
        "Generating SQLite file run.sqlite from run.nsys-rep\nProcessing [run.sqlite] with [cuda_gpu_trace.py]...\n\n"
        "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),DymSMem (MB),Bytes (MB),"
        "Throughput (MB/s),SrcMemKd,DstMemKd,Device,Ctx,Strm,Name\n"
        "5,900,1,,,,,,,,,,4.194,6337.593,Pinned,Device,NVIDIA H100 80GB HBM3 (0),1,7,[CUDA memcpy Host-to-Device]\n"
    )
    rows = (
        f"{x.start_ns},{x.duration_ns},{i},1,{x.blocks},1,{x.threads},1,1,{x.vgprs},0.000,{x.lds / 1e6:.3f},,,,,"
        f'NVIDIA H100 80GB HBM3 (0),1,7,"{x.name}"\n'
        for i, x in enumerate(launches)
    )
    _lines(path, header, rows)


def _kernels(launches):
    """Each distinct kernel's id."""
    return {kernel: i for i, kernel in enumerate(dict.fromkeys((x.name, x.vgprs, x.agprs) for x in launches), 1)}


def rocprof_json(path, launches, arch="gfx942", product="AMD Instinct MI300X", cus=304):
    kernels = _kernels(launches)
    agents = [
        {"id": {"handle": 90}, "node_id": 0, "name": "a CPU", "product_name": "a CPU", "cu_count": 96},
        {"id": {"handle": 92}, "node_id": 2, "name": arch, "product_name": product, "cu_count": cus},
    ]
    symbols = [
        {"kernel_id": i, "formatted_kernel_name": name, "arch_vgpr_count": vgprs, "accum_vgpr_count": agprs}
        | {"sgpr_count": 32, "group_segment_size": 0}
        for (name, vgprs, agprs), i in kernels.items()
    ]
    head = json.dumps({"rocprofiler-sdk-tool": [{"agents": agents, "kernel_symbols": symbols}]})[:-3]
    records = (
        f'{{"size":184,"kind":11,"operation":2,"thread_id":908,"correlation_id":{{"internal":{i},"external":0}},'
        f'"start_timestamp":{x.start_ns},"end_timestamp":{x.start_ns + x.duration_ns},"dispatch_info":{{"size":72,'
        f'"agent_id":{{"handle":92}},"queue_id":{{"handle":16}},"kernel_id":{kernels[x.name, x.vgprs, x.agprs]},'
        f'"dispatch_id":{i},"private_segment_size":0,"group_segment_size":{x.lds},'
        f'"workgroup_size":{{"x":{x.threads},"y":1,"z":1}},"grid_size":{{"x":{x.threads},"y":{x.blocks},"z":1}}}}}}'
        for i, x in enumerate(launches)
    )
    _json(path, head + ',"buffer_records":{"kernel_dispatch":[', records, "]}}]}")


_SIDES = "workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z"
_REGISTERS = "arch_vgpr_count, accum_vgpr_count, sgpr_count"


def rocpd(path, launches, guid="a"):
    """Schema 3, whose tables carry a suffix and are read through views. A second `guid` adds a process."""
    kernels = _kernels(launches)
    dispatches = (
        (guid, 7, kernels[x.name, x.vgprs, x.agprs], x.start_ns, x.start_ns + x.duration_ns, 0, x.lds, *sides)
        for x in launches
        for sides in [(x.threads, 1, 1, x.threads, x.blocks, 1)]
    )
    tables = {
        "rocpd_info_agent": (
            "id, guid, absolute_index, name, product_name, extdata",
            [(7, guid, 2, "gfx942", "AMD Instinct MI300X", '{"cu_count": 304}')],
        ),
        "rocpd_info_kernel_symbol": (
            f"id, guid, display_name, {_REGISTERS}, group_segment_size",
            [(i, guid, *kernel, 32, 0) for kernel, i in kernels.items()],
        ),
        "rocpd_kernel_dispatch": (
            f'guid, agent_id, kernel_id, start, "end", private_segment_size, group_segment_size, {_SIDES}',
            dispatches,
        ),
    }
    with closing(sqlite3.connect(path)) as database, database:
        for name, (columns, rows) in tables.items():
            database.execute(f"CREATE TABLE IF NOT EXISTS {name}_0 ({columns})")
            database.execute(f"CREATE VIEW IF NOT EXISTS {name} AS SELECT * FROM {name}_0")
            database.executemany(f"INSERT INTO {name}_0 VALUES ({'?,' * columns.count(',')}?)", rows)


def _rocpd_through_kernels(path, launches, more_columns):
    rocpd(path, launches)
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"""
            DROP VIEW rocpd_kernel_dispatch;
            CREATE VIEW kernels AS SELECT K.guid, display_name AS name, kernel_id, start, "end",
                grid_size_x AS grid_x, grid_size_y AS grid_y, grid_size_z AS grid_z, workgroup_size_x AS workgroup_x,
                workgroup_size_y AS workgroup_y, workgroup_size_z AS workgroup_z, {more_columns}
            FROM rocpd_kernel_dispatch_0 K JOIN rocpd_info_kernel_symbol S ON S.id = kernel_id AND S.guid = K.guid""")


def rocpd_7_0_view(path, launches):
    """ROCm 7.0's `kernels` view alone, which has no registers."""
    _rocpd_through_kernels(path, launches, "2 AS agent_abs_index, K.group_segment_size AS lds_size")


def rocpd_4(path, launches):
    """Schema 4, whose view also counts the grid in blocks, under the name that elsewhere counts threads."""
    in_blocks = ", ".join(f"grid_size_{axis} / workgroup_size_{axis} AS grid_size_{axis}" for axis in "xyz")
    more = f"2 AS agent_absolute_index, K.group_segment_size AS lds_block_size, {_REGISTERS}, {in_blocks}"
    _rocpd_through_kernels(path, launches, more)


def _event(category, name, launch, arguments):
    return (
        f'{{"ph": "X", "cat": "{category}", "name": {json.dumps(name)}, "pid": 0, "tid": 7, '
        f'"ts": {launch.start_ns / 1e3}, "dur": {launch.duration_ns / 1e3}, "args": {{{arguments}}}}}'
    )


def _pytorch(path, device, events):
    _json(path, f'{{"deviceProperties": [{json.dumps({"id": 0} | device)}], "traceEvents": [', events, "]}")


def pytorch_cuda(path, launches):
    def event(i, x):
        arguments = (
            f'"device": 0, "stream": 7, "correlation": {i}, "registers per thread": {x.vgprs}, '
            f'"shared memory": {x.lds}, "grid": [1, {x.blocks}, 1], "block": [{x.threads}, 1, 1]'
        )
        return _event("kernel", x.name, x, arguments)

    device = {"name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132, "warpSize": 32}
    _pytorch(path, device, (event(i, x) for i, x in enumerate(launches)))


def pytorch_rocm(path, launches):
    """Every other launch is through the call that takes threads. A launch of no blocks stands for a graph's."""

    def events(i, x):
        call, grid = ("hipExtModuleLaunchKernel", x.blocks * x.threads) if i % 2 else ("hipLaunchKernel", x.blocks)
        shape = f', "grid": [{grid}, 1, 1], "block": [{x.threads}, 1, 1]' if x.blocks else ""
        yield _event("kernel", x.name, x, f'"device": 2, "correlation": {i}{shape}')
        if x.blocks:
            yield _event("cuda_runtime", call, x, f'"correlation": {i}{shape}, "shared memory": {x.lds}')

    device = {"name": "AMD Instinct MI300X VF", "computeMajor": 9, "computeMinor": 4, "numSms": 304, "warpSize": 64}
    _pytorch(path, device, (event for i, x in enumerate(launches) for event in events(i, x)))


def openmp_log(path, launches):
    rows = (
        f"DEVID:  0 SGN:2 ConstWGSize:256  args: 4 teamsXthrds:({x.blocks:4}X{x.threads:4}) reqd:(   0X   0) "
        f"lds_usage:{x.lds}B sgpr_count:29 vgpr_count:{x.vgprs} tripcount:{x.start_ns} rpc:0 "
        f"n:{x.name.replace(' ', '_')}\n"
        for x in launches
    )
    _lines(path, "", rows)


def t4(path, launches):
    results = (
        f'{{"configuration": {{"block_size_x": {x.threads}, "tile": {i}}}, "invalidity": "correct", "correctness": 1, '
        f'"times": {{"framework": 1.5, "runtimes": {[x.duration_ns / 1e6] * 7}}}, '
        f'"measurements": [{{"name": "time", "value": {x.duration_ns / 1e6}, "unit": "ms"}}]}}'
        for i, x in enumerate(launches)
    )
    _json(path, '{"results": [', results, "]}")


def tuner_cache(path, launches):
    entries = (
        f'"{i}": {{"block_size_x": {x.threads}, "tile": {i}, "time": {x.duration_ns / 1e6}, '
        f'"times": {[x.duration_ns / 1e6] * 7}, "compile_time": 1.5}}'
        for i, x in enumerate(launches)
    )
    _json(path, '{"tune_params_keys": ["block_size_x", "tile"], "cache": {', entries, "}}")


ROCPROF_CSVS = (rocprof_v1, rocprof_v2, rocprof_v3, compute_wide, compute_long)
ROCPROF_NAMING_THE_GPU = (rocprof_json, rocpd, rocpd_7_0_view, rocpd_4)
NVIDIA = (nsys, pytorch_cuda)
TIMED = (*ROCPROF_CSVS, *ROCPROF_NAMING_THE_GPU, *NVIDIA, pytorch_rocm)
