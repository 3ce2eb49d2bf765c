<?php

namespace Headsmith;

/** A site's settings, and who may change each. A token goes only where the person who set it chose. */
final class Settings
{
    public const OPTION = 'headsmith'; // One array, because WordPress's list of all options hides arrays.
    public const ADDRESSES = ['url', 'evaluator_url'];
    // These say where the server calls, and in whose name.
    private const NEED_APPROVAL = ['url', 'evaluator_url', 'brand', 'id_prefix'];
    private const NAMES = ['url', 'evaluator_url', 'token', 'brand', 'slot', 'id_prefix'];

    public static function register(): void
    {
        add_action('admin_init', function () {
            register_setting(self::OPTION, self::OPTION, ['sanitize_callback' => [self::class, 'sanitise']]);
        });
    }

    public static function get(string $name): string
    {
        if (!self::isFixed($name)) {
            return self::saved()[$name] ?? '';
        }
        $constant = 'HEADSMITH_' . strtoupper($name);
        return defined($constant) ? constant($constant) : '';
    }

    /** Whether wp-config.php decides a setting. If it has the token, it alone says where that goes. */
    public static function isFixed(string $name): bool
    {
        if (defined('HEADSMITH_TOKEN') && in_array($name, self::ADDRESSES, true)) {
            return true;
        }
        return defined('HEADSMITH_' . strtoupper($name));
    }

    /** On a network, a site's administrator is not trusted with the server or with the other sites. */
    public static function isUserTrusted(): bool
    {
        return !is_multisite() || current_user_can('manage_network_options');
    }

    public static function mayChange(string $name): bool
    {
        return !self::isFixed($name) && ($name === 'slot' || self::isUserTrusted());
    }

    /** Whether a network's site has settings that no network administrator is known to have saved. */
    public static function awaitApproval(): bool
    {
        if (!is_multisite() || !empty(self::saved()['approved'])) {
            return false;
        }
        foreach (self::NEED_APPROVAL as $name) {
            if (!self::isFixed($name) && self::get($name) !== '') {
                return true;
            }
        }
        return false;
    }

    /** The brand of the generations and picks that were stored without one. */
    public static function firstBrand(): string
    {
        if (self::isFixed('brand')) {
            return self::get('brand');
        }
        return self::saved()['first_brand'] ?? self::get('brand');
    }

    /** What to store when a form is sent, which may have fields that its page did not offer. */
    public static function sanitise($given): array
    {
        $saved = self::saved();
        if (!self::isUserTrusted()) {
            return ['slot' => self::typed($given, 'slot')] + $saved;
        }
        $values = ['approved' => is_multisite(), 'first_brand' => self::firstBrand()];
        foreach (self::NAMES as $name) {
            $values[$name] = self::typed($given, $name);
        }
        if ($values['token'] !== '' || self::isFixed('token') || empty($saved['token'])) {
            return $values;
        }
        if (self::hasNewAddress($values)) {
            $cause = __('Nothing was saved. To use this address, enter the token again.', 'headsmith');
            add_settings_error(self::OPTION, 'headsmith_token', $cause);
            set_transient(self::refusedKey(), $values, MINUTE_IN_SECONDS);
            return $saved;
        }
        return ['token' => $saved['token']] + $values;
    }

    /** What this user has just typed into a form that was not saved, or null. It is given out once. */
    public static function takeRefused(): ?array
    {
        $values = get_transient(self::refusedKey());
        delete_transient(self::refusedKey());
        return $values ?: null;
    }

    private static function refusedKey(): string
    {
        return 'headsmith_refused_' . get_current_user_id();
    }

    private static function typed($given, string $name): string
    {
        if (self::isFixed($name) || !is_string($given[$name] ?? null)) {
            return '';
        }
        $value = trim($given[$name]);
        if (in_array($name, self::ADDRESSES, true)) {
            return esc_url_raw($value, ['http', 'https']);
        }
        if ($name === 'token') {
            return preg_split('/\s/', $value)[0]; // A line of the token file may have been pasted whole.
        }
        return $value;
    }

    /** Whether there is an address that the saved token was not entered for. */
    private static function hasNewAddress(array $values): bool
    {
        $known = [''];
        if (!self::awaitApproval()) {
            $known = ['', self::get('url'), self::get('evaluator_url')];
        }
        return !in_array($values['url'], $known, true) || !in_array($values['evaluator_url'], $known, true);
    }

    private static function saved(): array
    {
        $saved = get_option(self::OPTION);
        return is_array($saved) ? $saved : [];
    }
}
