from types import SimpleNamespace

import pytest

from jaxts.errors import JaxtsError
from jaxts.runtime.offline_compilation import create_offline_mesh
from jaxts.runtime.program_counts import ProgramCounts, count_program

HLO_TEXT = """
%fused (input: f32[4]) -> f32[4] {
  ROOT %not_launched = f32[4]{0} copy(%input)
}
%step (state: f32[4]) -> f32[4] {
  %update = (bf16[2,3]{1,0}, /*index=1*/pred[5]{0}) fusion(%state), kind=kLoop, calls=%fused
  %loop_dynamic_update_slice_fusion = f32[1000]{0} fusion(%state), kind=kLoop, calls=%fused
  %start = ((f32[4]{0}), f32[4]{0}) all-reduce-start(%state)
  ROOT %done = f32[4]{0} all-reduce-done(%start)
}
%search (state: f32[4]) -> f32[4] {
  ROOT %same = f32[4]{0} bitcast(%state)
}
ENTRY %main (state: f32[4]) -> f32[4] {
  %steps = f32[4]{0} while(%state), condition=%c, body=%step, backend_config={"known_trip_count":{"n":"6"}}
  ROOT %result = f32[4]{0} while(%steps), condition=%c, body=%search
}
"""


def test_counts_are_per_step_and_follow_loops_but_not_fusions():
    memory = SimpleNamespace(
        argument_size_in_bytes=16, output_size_in_bytes=16, temp_size_in_bytes=100, alias_size_in_bytes=16
    )
    compiled = SimpleNamespace(as_text=lambda: HLO_TEXT, memory_analysis=lambda: memory)
    expected = ProgramCounts(
        kernel_count=6,
        bytes_written=2 * (12 + 5 + 32),
        dynamic_loop_count=1,
        peak_memory_bytes=116,
        collective_bytes=32,
    )
    assert count_program(compiled, step_count=3) == expected


@pytest.mark.parametrize(
    ("target", "device_count", "message"), [("a100", 1, "Choose from h100"), ("h100", 12, "hosts of 8 GPUs")]
)
def test_unknown_target_or_partial_host_is_refused(target, device_count, message):
    with pytest.raises(JaxtsError, match=message):
        create_offline_mesh(target, device_count)
