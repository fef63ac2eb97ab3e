//! Opening devices, moving arrays, and limits.

use cubelens::{Backend, Device, DeviceOptions, Error};
use cubelens_tests::environment::{backends, device_options, devices};
use cubelens_tests::noise;
use ndarray::{Array1, Array2, s};

use crate::refusal;

#[test]
fn a_named_backend_is_used_or_refused() {
    for &backend in Backend::ALL {
        match Device::open(DeviceOptions::default().backend(backend)) {
            Ok(device) => assert_eq!(device.info().backend(), backend),
            Err(error) => {
                assert!(
                    matches!(error, Error::Unavailable { .. }) && !backends().contains(&backend)
                );
                assert_eq!(error.to_string().lines().count(), 1);
            }
        }
    }
}

#[test]
fn the_best_device_is_never_a_software_gpu() {
    let info = Device::best().unwrap().info();
    assert!(info.is_hardware_gpu() || info.backend() == Backend::Cpu);
}

#[test]
fn a_device_that_does_not_exist_is_named() {
    for options in device_options() {
        assert!(refusal(Device::open(options.index(77))).contains("no device 77"));
    }
}

#[test]
fn arrays_of_any_length_and_layout_come_back_unchanged() {
    for device in devices() {
        for len in [0, 1, 2, 3, 5, 4099] {
            let bytes = Array1::from_shape_fn(len, |index| (index * 7 + 1) as u8);
            assert_eq!(device.upload(bytes.view()).unwrap().download().unwrap(), bytes);
        }
        let values = noise((40, 30), 0);
        let strided = values.slice(s![..;-2, 3..]).reversed_axes();
        let mut back = Array2::zeros((20, 27)).reversed_axes();
        device.upload(strided).unwrap().download_into(back.view_mut()).unwrap();
        assert_eq!(back, strided);
        assert_eq!(device.zeros::<u16, _>(5).unwrap().download().unwrap().to_vec(), [0; 5]);
    }
}

#[test]
fn a_large_host_array_goes_into_an_existing_array_from_another_thread() {
    const LEN: usize = 17_000_001;
    for device in devices() {
        let mut host = device.host_array(LEN).unwrap();
        let mut array = device.zeros(LEN).unwrap();
        host.view_mut().assign(&noise(LEN, 1));
        std::thread::scope(|scope| scope.spawn(|| array.write(host.view())).join().unwrap())
            .unwrap();
        assert!(array.download().unwrap() == host.view(), "{device:?}");
    }
}

#[test]
fn the_budget_refuses_what_exceeds_it_and_gets_dropped_arrays_back() {
    for options in device_options() {
        let device = Device::open(options.memory_budget(1 << 20)).unwrap();
        let held = device.zeros::<u8, _>(700_000).unwrap();
        assert!(refusal(device.zeros::<u8, _>(700_000)).contains("budget of 1 MiB"));
        drop(held);
        assert_eq!(device.memory_used(), 0);
        device.zeros::<u8, _>(700_000).unwrap();
    }
}

#[test]
fn absurd_shapes_are_refused() {
    for device in devices() {
        for shape in [(1 << 20, 1 << 22), (usize::MAX, 2), (usize::MAX / 2, 1)] {
            assert!(matches!(device.zeros::<f32, _>(shape), Err(Error::Limit(_))));
        }
    }
}
