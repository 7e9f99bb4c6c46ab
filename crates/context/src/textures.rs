//! The texture objects of cells. Each is made when a launch first needs it, and ends with its memory.

use crate::Context;
use crate::device::{Device, Result};
use warpbook_model::Allocation;
use warpbook_model::texture::Texture;

impl<D: Device + ?Sized> Context<D> {
    /// What a kernel takes as its `cudaTextureObject_t`.
    pub fn texture_object(&mut self, texture: Texture) -> Result<u64> {
        if let Some(&object) = self.textures.get(&texture) {
            return Ok(object);
        }
        let object = self.device.create_texture(&texture)?;
        self.textures.insert(texture, object);
        Ok(object)
    }

    pub(crate) fn destroy_textures_in(&mut self, freed: &Allocation) -> Result<()> {
        let mut ended = self.textures.extract_if(|texture, _| freed.holds(texture.start.0));
        ended.try_for_each(|(_, object)| self.device.destroy_texture(object))
    }
}
