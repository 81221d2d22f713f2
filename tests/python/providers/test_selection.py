"""Devices, policies and the delegate from Python. ONNX Runtime runs the tests that hold for both."""

import pickle

import pytest

import sardonyx
from providers.samples import CONV_RELU, CPU, IMAGE, VULKAN
from sardonyx._measure.runtimes import Runtime
from support import assert_same

Policy = sardonyx.OrtExecutionProviderDevicePolicy


@pytest.fixture(params=["sardonyx", "onnxruntime"])
def ort(request):
    return Runtime.named(request.param).module


@pytest.fixture
def vulkan():
    return next(device for device in sardonyx.get_ep_devices() if device.ep_name == VULKAN)


def test_the_cpu_and_the_policies_are_onnxruntimes():
    def facts(module):
        served = module.get_ep_devices()[0]
        policies = {
            name: int(each) for name, each in module.OrtExecutionProviderDevicePolicy.__members__.items()
        }
        return served.ep_name, served.ep_options, int(served.device.type), served.device.vendor_id, policies

    assert facts(sardonyx) == facts(Runtime.named("onnxruntime").module)


def test_a_delegate_is_called_as_in_onnxruntime(ort):
    class Chooser:
        def choose(self, devices, model_metadata, runtime_metadata, most):
            self.seen = (
                devices[-1].ep_name,
                sorted(model_metadata),
                model_metadata["graph_name"],
                runtime_metadata,
                most,
            )
            return devices[-1:]

    chooser, options = Chooser(), ort.SessionOptions()
    assert not options.has_providers()
    options.set_provider_selection_policy_delegate(chooser.choose)
    assert options.has_providers()
    assert ort.InferenceSession(CONV_RELU, options).get_providers() == [CPU]
    keys = "doc_string domain graph_description graph_name model_version producer_name producer_version"
    assert chooser.seen == (CPU, keys.split(), "g", {}, 8)


@pytest.mark.parametrize(
    ("delegate", "error", "message"),
    [
        (lambda *_: 1 / 0, ZeroDivisionError, "division"),
        (lambda *_: None, TypeError, "returns a list"),
        (lambda *_: [VULKAN], TypeError, "returns a list"),
        (lambda *_: [], sardonyx.InvalidArgument, "chose 0 devices"),
    ],
)
def test_a_delegates_mistake_reaches_the_caller(delegate, error, message):
    options = sardonyx.SessionOptions()
    options.set_provider_selection_policy_delegate(delegate)
    with pytest.raises(error, match=message):
        sardonyx.InferenceSession(CONV_RELU, options)


def test_a_delegate_may_take_any_device(vulkan):
    options = sardonyx.SessionOptions()
    options.set_provider_selection_policy_delegate(lambda *_: [vulkan])
    assert sardonyx.InferenceSession(CONV_RELU, options).get_providers() == [VULKAN, CPU]


@pytest.mark.parametrize("policy", Policy)
def test_a_policy_takes_vulkan_only_for_a_real_gpu(policy, vulkan, capfd):
    options = sardonyx.SessionOptions()
    options.set_provider_selection_policy(policy)
    takes_it = policy in (Policy.PREFER_GPU, Policy.MAX_PERFORMANCE) and not vulkan.is_software
    assert sardonyx.InferenceSession(CONV_RELU, options).get_providers()[0] == (VULKAN if takes_it else CPU)
    assert ("is software" in capfd.readouterr().err) == (policy == Policy.PREFER_GPU and vulkan.is_software)


def test_added_devices_win_over_a_policy_and_lose_to_the_sessions_list(vulkan):
    options = sardonyx.SessionOptions()
    options.set_provider_selection_policy(Policy.PREFER_CPU)
    options.add_provider_for_devices([vulkan], {})
    session = pickle.loads(pickle.dumps(sardonyx.InferenceSession(CONV_RELU, options)))
    assert session.get_provider_options() == {VULKAN: {"device_id": "0"}}
    assert sardonyx.InferenceSession(CONV_RELU, options, [CPU]).get_providers() == [CPU]
    options.add_provider(CPU, {})
    assert sardonyx.InferenceSession(CONV_RELU, options).get_providers() == [VULKAN, CPU]
    with pytest.raises(RuntimeError, match="exactly one provider"):
        options.add_provider_for_devices(sardonyx.get_ep_devices(), {})


def test_fastest_times_both_and_takes_the_quicker():
    session = sardonyx.InferenceSession(CONV_RELU, providers="fastest")
    notes = session._sess.explanation()["notes"]
    times = {
        note.split()[0]: float(note.split(" takes ")[1].split()[0]) for note in notes if " takes " in note
    }
    assert {CPU, VULKAN} <= times.keys()
    assert times[session.get_providers()[0]] == min(times.values())
    assert_same(session.run(None, IMAGE), sardonyx.InferenceSession(CONV_RELU).run(None, IMAGE))
